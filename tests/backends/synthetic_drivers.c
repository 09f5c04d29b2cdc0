/* Synthetic stand-ins for libcuda.so.1 and libascendcl.so, with the signatures in cuda.h and acl_rt.h.
   The environment describes the cards: SYNTHETIC_CARDS of them, of which the last is SYNTHETIC_NAME. */
#include <stdio.h>
#include <stdlib.h>

enum { NOT_INITIALIZED = 3, NO_DEVICE = 100, FIRST_HANDLE = 10, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
static int initialized;
static int number(const char *name) { return atoi(getenv(name)); }
static int is_last(int handle) { return handle - FIRST_HANDLE == number("SYNTHETIC_CARDS") - 1; }

int cuDriverGetVersion(int *version) { *version = number("SYNTHETIC_CUDA"); return 0; }
int cuInit(unsigned flags) { initialized = number("SYNTHETIC_CARDS") > 0; return initialized ? 0 : NO_DEVICE; }
int cuDeviceGetCount(int *count) { *count = number("SYNTHETIC_CARDS"); return initialized ? 0 : NOT_INITIALIZED; }
int cuDeviceGet(int *handle, int ordinal) { *handle = FIRST_HANDLE + ordinal; return 0; }

int cuDeviceGetName(char *name, int length, int handle) {
    snprintf(name, length, "%s", is_last(handle) ? getenv("SYNTHETIC_NAME") : "Synthetic first card");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int handle) {
    int capability = is_last(handle) ? number("SYNTHETIC_CAPABILITY") : 90;
    *value = attribute == CAPABILITY_MAJOR ? capability / 10 : attribute == CAPABILITY_MINOR ? capability % 10 : -1;
    return 0;
}

const char *aclrtGetSocName(void) { return getenv("SYNTHETIC_NAME"); }
int aclrtGetDeviceCount(unsigned *count) { *count = number("SYNTHETIC_CARDS"); return 0; }
