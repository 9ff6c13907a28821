// The quick way to the commonest operations, for a front whose users loop over elements.
//
// A *term* is a real array, or a number that the host knows and that has no array yet. Work on
// numbers gives a number, with nothing allocated. Each function here does what a public one would,
// or else returns false, having done nothing; the caller then makes arrays and calls that one.
#ifndef TP_OPS_TERMS_H
#define TP_OPS_TERMS_H

#include "graph/array.h"

typedef struct term {
    tp_array *array;   // or NULL for a number
    tp_device *device; // or NULL for a number that goes to the device of what it meets
    tp_dtype dtype;    // in a result, TP_NO_DTYPE means that an error has been recorded
    bool is_weak;      // it takes its type from what it meets too
    uint64_t bits;
} term;

// A term that borrows x, which may be NULL for a failure.
term term_of(tp_array *x);
// A new reference to an array of the term's value. A number must be weak, or have a device.
tp_array *array_of_term(const term *t);
// Takes over x, and gives a term that cannot change: a number if the host knows it.
term scalar_of(tp_array *x);

// A function of two numbers of one type, if that gives a number. It is never slow work.
bool apply_to_numbers(function fn, const term *x, const term *y, term *result);
// An elementwise function. `y` is NULL if it has one operand. The result owns any array.
bool apply_to_terms(function fn, const term *x, const term *y, term *result);
// The element at an index for each axis.
bool get_element(tp_array *x, const int64_t *index, term *result);
bool set_element(tp_array *x, const int64_t *index, const term *value, tp_status *status);

#endif
