/* Runs a grid of threads, each from one barrier to the next, and checks every access to memory. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef int (*Kernel)(void *registers, int resume, int thread, int block, const uint64_t *parameters);
typedef struct { int written, writer, read, reader, is_word; } History; /* phases and threads, for a byte or a word */
enum { MANY = -1, LOCAL_BYTES = 49152 };

void *(*find_function)(const char *name, int version);
uint64_t device_shift; /* a device's addresses are the host's plus this, so that the host cannot use them */

static const char *fault;
static const uint64_t *ranges;
static int range_count, local_bytes, thread, phase, first_phase;
static _Alignas(16) char local[LOCAL_BYTES], nowhere[16];
static History histories[LOCAL_BYTES];

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
  // cuda-bindings 12.9.0 asks for this function itself.
  *function = strcmp(name, "cuGetProcAddress") ? find_function(name, version) : cuGetProcAddress_v2;
  return 0;
}

static void *fail(const char *why) {
  fault = fault ? fault : why;
  return nowhere;
}

void *global_place(uint64_t address, int size, int is_store) {
  if (address % size) return fail("a misaligned access to global memory");
  for (int i = 0; i < range_count; i++)
    if (ranges[2 * i] <= address && address + size <= ranges[2 * i + 1]) return (void *)(address - device_shift);
  return fail("an access outside its buffers");
}

void *shared_place(uint64_t address, int size, int is_store) {
  if (address % size || address + size > (uint64_t)local_bytes) return fail("a bad address in shared memory");
  History *word = histories + address / 4 * 4;
  if (size < 4 && word->is_word) word[1] = word[2] = word[3] = *word;
  word->is_word = 0;
  for (History *byte = histories + address; byte < histories + address + size; byte += size < 4 ? 1 : 4) {
    byte->is_word = size >= 4;
    int was_read = byte->read == phase && byte->reader != thread;
    if ((byte->written == phase && byte->writer != thread) || (is_store && was_read))
      return fail("a race in shared memory: a barrier is missing");
    if (is_store) byte->written = phase, byte->writer = thread;
    else if (byte->written < first_phase) return fail("a read of shared memory that nothing wrote");
    else byte->read = phase, byte->reader = was_read ? MANY : thread;
  }
  return local + address;
}

/* Gives what went wrong, if anything. `allowed` has the start and the end of each buffer. */
const char *run(Kernel kernel, int blocks, int threads, int register_count, int shared_bytes,
                const uint64_t *parameters, const uint64_t *allowed, int allowed_count) {
  uint64_t *registers = calloc((size_t)threads * register_count, sizeof *registers);
  fault = NULL, ranges = allowed, range_count = allowed_count, local_bytes = shared_bytes, phase = 0;
  memset(histories, 0, shared_bytes * sizeof *histories);
  for (int block = blocks - 1; block >= 0 && !fault; block--) {
    int resume = 0, next = 0;
    first_phase = phase + 1;
    do {
      phase++;
      for (thread = 0; thread < threads; thread++) {
        int barrier = kernel(registers + (size_t)thread * register_count, resume, thread, block, parameters);
        if (thread && barrier != next) fail("some threads missed a barrier");
        next = barrier;
      }
    } while ((resume = next) && !fault);
  }
  free(registers);
  return fault;
}
