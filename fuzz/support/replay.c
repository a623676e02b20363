/* Gives a harness each file that is named, with no need for clang. */
#include "deployer/memory.h"
#include "harness.h"

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(arguments[i], "rbe");

        REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
        size_t size = (size_t)ftell(file);
        uint8_t *bytes = mem_zeroed(size); /* with nothing behind it, so that a read past the end is caught */
        rewind(file);
        REQUIRE(fread(bytes, 1, size, file) == size);
        fclose(file);
        LLVMFuzzerTestOneInput(bytes, size);
        free(bytes);
        printf("ok %s\n", arguments[i]);
    }
    return 0;
}
