/* Stands in for libFuzzer: runs a target once on each file of a folder. */
#include "target.h"

#include <glob.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    glob_t seeds;
    if (argc != 2 || chdir(argv[1]) != 0 || glob("*", 0, NULL, &seeds) != 0)
        return 1;
    must(setlocale(LC_CTYPE, "C.UTF-8"));
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        static char bytes[1 << 16];
        FILE *file = must(fopen(seeds.gl_pathv[i], "rb"));
        const size_t size = fread(bytes, 1, sizeof bytes, file);
        assert(feof(file));
        fclose(file);
        /* An exact copy, so that a sanitizer sees a read past its end. */
        char *input = memcpy(allocate(size, 1), bytes, size);
        fuzz_one((struct slice){input, size});
        free(input);
    }
    globfree(&seeds);
    return 0;
}
