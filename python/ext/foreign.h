// Other libraries' arrays as kernels' arguments, by the table of C functions that DLPack lets a
// type offer. _foreign.py has the slower ways, for types with none.
#ifndef TP_PYTHON_FOREIGN_H
#define TP_PYTHON_FOREIGN_H

#include "ext.h"

// An array of ours over the object's memory, in order with its library's current stream. It is
// NULL, with no exception, if the object's type has no table.
PyObject *lent_array(PyObject *object);

#endif
