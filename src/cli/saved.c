// Reading a saved benchmark report, however a tool has since spaced it or ordered its keys.
#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_REPORT = 1 << 20 };

char *read_report(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot read %s: %s", path, strerror(errno));
    char *report = calloc(LONGEST_REPORT + 1, 1);
    if (!report) fail("out of memory");
    size_t size = fread(report, 1, LONGEST_REPORT, file);
    fclose(file);
    if (size == LONGEST_REPORT || !strstr(report, "\"results\"") || !strstr(report, "\"seconds\""))
        fail("%s is not what `tinplate bench --json` prints, in UTF-8", path);
    return report;
}

// Says whether the string at `*at` is `wanted`, and moves past it and any colon.
static bool read_string(const char **at, const char *wanted) {
    bool same = true;
    const char *c = *at + 1;
    for (; *c && *c != '"'; c++) {
        char letter = *c;
        if (*c == '\\' && c[1] == 'u' && strspn(c + 2, "0123456789abcdefABCDEF") >= 4) {
            letter = (char)strtol((char[]){c[2], c[3], c[4], c[5], 0}, NULL, 16);
            c += 5;
        } else if (*c == '\\' && c[1]) {
            letter = *++c;
        }
        same = same && *wanted && *wanted++ == letter;
    }
    if (*c) c++;
    *at = c + strspn(c, " \t\r\n:");
    return same && !*wanted;
}

double saved_seconds(const char *report, const char *name) {
    double seconds = 0;
    bool named = false;
    for (const char *at = report; *at;) {
        if (*at == '}' && named) return seconds;
        if (*at == '{') seconds = 0;
        if (*at != '"') {
            at++;
            continue;
        }
        const char *key = at;
        if (read_string(&key, "seconds")) seconds = strtod(key, NULL);
        if (read_string(&at, "name") && *at == '"') named = read_string(&at, name);
    }
    return 0;
}
