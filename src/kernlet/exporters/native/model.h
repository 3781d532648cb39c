/* A model that Kernlet exported, for C99 and C++. Link the object file beside this header, with -pthread.
 *
$tensors
 *
 *   kernlet_model *model;
 *   kernlet_tensor inputs[${NAME}_INPUTS] = {{data, rank, {extents}}}, outputs[${NAME}_OUTPUTS];
 *   int status = ${name}_load(&model, "weights.bin", 1);
 *   if (!status) status = kernlet_predict(model, inputs, outputs);
 *   if (status) puts(kernlet_message(status));
 *   kernlet_free(model);
 *
 * Elements are in C order. The outputs belong to the model, until its next call. A model takes one call at a time.
 */
#ifndef KERNLET_FORMAT
#define KERNLET_FORMAT $format

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

#define KERNLET_MOST_AXES $most_axes

typedef struct {
    void *data;
    int rank;
    int64_t shape[KERNLET_MOST_AXES];
} kernlet_tensor;

enum {
    KERNLET_OK, KERNLET_BAD_INDEX, KERNLET_ENDLESS_LOOP, KERNLET_BAD_SHAPE, KERNLET_BAD_WEIGHTS,
    KERNLET_NO_MEMORY, KERNLET_OLD_PROCESSOR
};

static inline const char *kernlet_message(int status) {
    static const char *const messages[] = {
        "no error",
        "an index is out of range: check the input's ids against the size of the model's table",
        "a loop in the model does not end",
        "the model has no code for inputs of these shapes: see the top of its header",
        "the weights file is missing, damaged, or from another export",
        "out of memory: use a smaller input",
        "the processor lacks SSE4.2",
    };
    return status >= 0 && status <= KERNLET_OLD_PROCESSOR ? messages[status] : "not a status of Kernlet's";
}

/* The rest, down to the last few lines, is private. A plan lists *variants*: code for one kind of shape. */

enum { $bases, KERNLET_BUFFERS };
enum { $operations };
enum { KERNLET_WEIGHT = 1, KERNLET_PACKED };
/* The words of a port. Its offset, its size and each extent are a pair for kernlet_number. */
enum {
    KERNLET_BASE, KERNLET_OFFSET, KERNLET_SIZE = 3, KERNLET_RANK = 5, KERNLET_SHAPE,
    KERNLET_PORT_WORDS = KERNLET_SHAPE + 2 * KERNLET_MOST_AXES
};

typedef void (*kernlet_kernel)(int64_t *arguments, int64_t unit, int64_t step, void *scratch);
typedef struct { int64_t count, *items; } kernlet_list;
typedef struct { kernlet_list steps, constants; } kernlet_formulas;
typedef struct { int64_t sections; kernlet_list words; } kernlet_table;
typedef struct { void *block; char *start; int64_t size; } kernlet_memory;

typedef struct {
    int64_t level, code, arena_bytes[2];
    kernlet_formulas signature, formulas;
    kernlet_list conditions, values, buffers, inputs, outputs, error, scratch_bytes;
    kernlet_table packing, launches;
    kernlet_memory packed;
} kernlet_variant;

typedef struct kernlet_model {
    const unsigned char *code, *plan;
    int64_t variant_count, threads, helpers, help[3];
    kernlet_variant *variants;
    kernlet_memory lists, weights, board, arena, scratch, results, numbers, extents, bases, words;
#ifndef _WIN32
    pthread_t *handles;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t started, is_running, is_ending, process;
#endif
} kernlet_model;

static inline int64_t kernlet_aligned(int64_t size) { return (size + 63) / 64 * 64; }

/* Whether there are that many bytes, on a cache line. What they held is lost if they grow. */
static inline int kernlet_reserve(kernlet_memory *memory, int64_t size) {
    if (memory->block && size <= memory->size) return 1;
    free(memory->block);
    memory->block = malloc((size_t)size + 64);
    memory->start = (char *)(intptr_t)kernlet_aligned((intptr_t)memory->block);
    memory->size = size;
    return memory->block != NULL;
}

static inline int64_t kernlet_read(kernlet_model *model) {
    uint64_t bits = 0, shift = 0, byte;
    do {
        bits |= ((byte = *model->plan++) & 127) << shift;
        shift += 7;
    } while (byte > 127);
    return bits & 1 ? -(int64_t)(bits >> 1) - 1 : (int64_t)(bits >> 1);
}

static inline kernlet_list kernlet_read_list(kernlet_model *model, int64_t **room, int64_t width) {
    kernlet_list list = {kernlet_read(model), *room};
    for (int64_t i = 0; i < list.count * width; i++) *(*room)++ = kernlet_read(model);
    return list;
}

static inline void kernlet_read_variant(kernlet_model *model, kernlet_variant *variant, int64_t **room) {
    variant->level = kernlet_read(model);
    variant->code = kernlet_read(model);
    variant->signature.steps = kernlet_read_list(model, room, 3);
    variant->signature.constants = kernlet_read_list(model, room, 1);
    variant->conditions = kernlet_read_list(model, room, 1);
    variant->values = kernlet_read_list(model, room, 1);
    variant->formulas.steps = kernlet_read_list(model, room, 3);
    variant->formulas.constants = kernlet_read_list(model, room, 1);
    variant->buffers = kernlet_read_list(model, room, 2);
    variant->inputs = kernlet_read_list(model, room, KERNLET_PORT_WORDS);
    variant->outputs = kernlet_read_list(model, room, KERNLET_PORT_WORDS);
    variant->error = kernlet_read_list(model, room, KERNLET_PORT_WORDS);
    variant->arena_bytes[0] = kernlet_read(model);
    variant->arena_bytes[1] = kernlet_read(model);
    variant->scratch_bytes = kernlet_read_list(model, room, 2);
    variant->packing.sections = kernlet_read(model);
    variant->packing.words = kernlet_read_list(model, room, 4);
    variant->launches.sections = kernlet_read(model);
    variant->launches.words = kernlet_read_list(model, room, 4);
}

/* The best instruction set that the processor has: SSE4.2, AVX2 and AVX-512 are 0, 1 and 2. NEON is 0. */
static inline int kernlet_level(void) {
#if defined(_WIN32)
    if (!IsProcessorFeaturePresent(40)) return IsProcessorFeaturePresent(38) ? 0 : -1;
    return IsProcessorFeaturePresent(41) ? 2 : 1;
#elif defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return -1;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return 0;
    return 1 + (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd"));
#else
    return 0;
#endif
}

static inline int kernlet_read_weights(kernlet_model *model, const char *path, int64_t size, int64_t checksum) {
    uint32_t table[256], crc = 0xFFFFFFFFu;
    if (!kernlet_reserve(&model->weights, size + 1)) return KERNLET_NO_MEMORY;
    FILE *file = fopen(path, "rb");
    if (!file) return KERNLET_BAD_WEIGHTS;
    int64_t count = (int64_t)fread(model->weights.start, 1, (size_t)size + 1, file);
    fclose(file);
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320u : 0);
    }
    for (int64_t i = 0; i < count; i++) crc = table[(crc ^ (unsigned char)model->weights.start[i]) & 255] ^ crc >> 8;
    return count == size && (uint32_t)~crc == checksum ? KERNLET_OK : KERNLET_BAD_WEIGHTS;
}

/* The leader, the helper or the loop for one thread, whose places a variant's code starts with. */
static inline kernlet_kernel kernlet_runner(const kernlet_model *model, const kernlet_variant *variant, int which) {
    uint32_t place;
    memcpy(&place, model->code + variant->code + 4 * which, 4);
    return (kernlet_kernel)(intptr_t)(model->code + variant->code + place);
}

#ifdef _WIN32
static inline void kernlet_start_helpers(kernlet_model *model) { model->threads = 1; }
static inline void kernlet_tell_helpers(kernlet_model *model, int is_running) { (void)model, (void)is_running; }
static inline void kernlet_end_helpers(kernlet_model *model) { (void)model; }
#else
static inline void *kernlet_help(void *argument) {
    kernlet_model *model = (kernlet_model *)argument;
    pthread_mutex_lock(&model->lock);
    int64_t number = ++model->started;
    while (!model->is_ending) {
        if (!model->is_running) {
            pthread_cond_wait(&model->changed, &model->lock);
            continue;
        }
        pthread_mutex_unlock(&model->lock);
        kernlet_runner(model, model->variants, 1)(model->help, number, 0, NULL);
        pthread_mutex_lock(&model->lock);
    }
    pthread_mutex_unlock(&model->lock);
    return NULL;
}

static inline void kernlet_start_helpers(kernlet_model *model) {
    ((int64_t *)model->board.start)[$board_give_way] = (intptr_t)sched_yield;
    model->process = getpid();
    if ((model->handles = (pthread_t *)calloc((size_t)model->threads, sizeof(pthread_t)))) {
        pthread_mutex_init(&model->lock, NULL);
        pthread_cond_init(&model->changed, NULL);
        while (model->helpers < model->threads - 1 &&
               !pthread_create(model->handles + model->helpers, NULL, kernlet_help, model))
            model->helpers++;
    }
    model->threads = model->helpers + 1;
}

static inline void kernlet_tell_helpers(kernlet_model *model, int is_running) {
    if (!model->helpers || model->process != getpid()) return; /* the child of a fork has none */
    pthread_mutex_lock(&model->lock);
    model->is_running = is_running;
    pthread_cond_broadcast(&model->changed);
    pthread_mutex_unlock(&model->lock);
}

static inline void kernlet_end_helpers(kernlet_model *model) {
    if (!model->handles || model->process != getpid()) {
        free(model->handles);
        return;
    }
    pthread_mutex_lock(&model->lock);
    model->is_ending = 1;
    pthread_cond_broadcast(&model->changed);
    pthread_mutex_unlock(&model->lock);
    while (model->helpers) pthread_join(model->handles[--model->helpers], NULL);
    pthread_cond_destroy(&model->changed);
    pthread_mutex_destroy(&model->lock);
    free(model->handles);
}
#endif

/* `numbers` starts with those given, and the constants go before it. Whether none grew too large. */
static inline int kernlet_evaluate(const kernlet_formulas *formulas, int64_t *numbers, int64_t given) {
    memcpy(numbers - formulas->constants.count, formulas->constants.items, (size_t)formulas->constants.count * 8);
    for (int64_t i = 0; i < formulas->steps.count; i++) {
        const int64_t *step = formulas->steps.items + 3 * i, x = numbers[step[1]], y = numbers[step[2]];
        double estimate = step[0] == KERNLET_MULTIPLY ? (double)x * (double)y : (double)x + (double)y;
        if (estimate > 4e18 || estimate < -4e18) return 0;
        numbers[given + i] = step[0] == KERNLET_ADD ? x + y
            : step[0] == KERNLET_MULTIPLY ? x * y
            : step[0] == KERNLET_FLOORDIV ? (y ? x / y - (x % y && (x < 0) != (y < 0)) : 0)
            : (step[0] == KERNLET_MIN) == (x < y) ? x : y;
    }
    return 1;
}

static inline int64_t *kernlet_numbers(kernlet_memory *memory, const kernlet_formulas *formulas, int64_t given) {
    if (!kernlet_reserve(memory, 8 * (formulas->constants.count + given + formulas->steps.count))) return NULL;
    return (int64_t *)memory->start + formulas->constants.count;
}

/* Fills in the variant's numbers for these inputs. */
static inline int kernlet_match(
    kernlet_model *model, const kernlet_variant *variant, const kernlet_tensor *inputs, int64_t **numbers
) {
    int64_t count = 0, *extents;
    extents = kernlet_numbers(&model->extents, &variant->signature, variant->inputs.count * KERNLET_MOST_AXES);
    *numbers = kernlet_numbers(&model->numbers, &variant->formulas, variant->values.count);
    if (!extents || !*numbers) return KERNLET_NO_MEMORY;
    for (int64_t i = 0; i < variant->inputs.count; i++) {
        if (inputs[i].rank != variant->inputs.items[i * KERNLET_PORT_WORDS + KERNLET_RANK]) return KERNLET_BAD_SHAPE;
        for (int axis = 0; axis < inputs[i].rank; axis++) extents[count++] = inputs[i].shape[axis];
    }
    if (!kernlet_evaluate(&variant->signature, extents, count)) return KERNLET_BAD_SHAPE;
    for (int64_t i = 0; i < variant->conditions.count; i++)
        if (extents[variant->conditions.items[i]] < 0) return KERNLET_BAD_SHAPE;
    for (int64_t i = 0; i < variant->values.count; i++) (*numbers)[i] = extents[variant->values.items[i]];
    return kernlet_evaluate(&variant->formulas, *numbers, variant->values.count) ? KERNLET_OK : KERNLET_BAD_SHAPE;
}

static inline int64_t kernlet_number(const int64_t *pair, const int64_t *numbers) {
    return pair[0] + numbers[pair[1]];
}

/* Each word of a table is a sum of a base, a constant and two numbers. */
static inline int kernlet_run(
    kernlet_model *model, const kernlet_variant *variant, const kernlet_table *table, const int64_t *numbers
) {
    if (!kernlet_reserve(&model->words, 8 * table->words.count)) return KERNLET_NO_MEMORY;
    int64_t *words = (int64_t *)model->words.start, *bases = (int64_t *)model->bases.start;
    bases[KERNLET_TABLE] = (intptr_t)words;
    for (int64_t i = 0; i < table->words.count; i++) {
        const int64_t *word = table->words.items + 4 * i;
        words[i] = bases[word[0]] + word[1] + numbers[word[2]] + numbers[word[3]];
    }
    kernlet_tell_helpers(model, 1);
    kernlet_runner(model, variant, 0)(words + $lead_words, table->sections, 0, NULL);
    kernlet_tell_helpers(model, 0);
    return KERNLET_OK;
}

/* Finds room for all that a run touches but the inputs and outputs, and packs the weights the first time. */
static inline int kernlet_prepare(kernlet_model *model, kernlet_variant *variant, const int64_t *numbers) {
    int64_t scratch = 0, packed = 0, is_packed = variant->packed.block != NULL;
    for (int64_t i = 0; i < variant->scratch_bytes.count; i++) {
        int64_t size = kernlet_aligned(kernlet_number(variant->scratch_bytes.items + 2 * i, numbers));
        scratch = size > scratch ? size : scratch;
    }
    for (int64_t *buffer = variant->buffers.items, i = 0; i < variant->buffers.count; i++, buffer += 2)
        packed += buffer[0] == KERNLET_PACKED ? kernlet_aligned(buffer[1]) : 0;
    if (!kernlet_reserve(&model->arena, kernlet_number(variant->arena_bytes, numbers)) ||
        !kernlet_reserve(&model->scratch, scratch * model->threads) ||
        !kernlet_reserve(&model->bases, 8 * (KERNLET_BUFFERS + variant->buffers.count)) ||
        !kernlet_reserve(&model->words, 8 * variant->packing.words.count) ||
        !kernlet_reserve(&variant->packed, packed))
        return KERNLET_NO_MEMORY;
    int64_t *bases = (int64_t *)model->bases.start, *board = (int64_t *)model->board.start;
    bases[KERNLET_NOTHING] = 0;
    bases[KERNLET_CODE] = (intptr_t)(model->code + variant->code);
    bases[KERNLET_BOARD] = (intptr_t)board;
    bases[KERNLET_ARENA] = (intptr_t)model->arena.start;
    bases[KERNLET_SCRATCH] = (intptr_t)model->scratch.start;
    bases[KERNLET_THREADS] = model->threads;
    board[$board_scratch] = bases[KERNLET_SCRATCH] + scratch;
    board[$board_scratch_bytes] = scratch;
    char *next = variant->packed.start;
    for (int64_t *buffer = variant->buffers.items, i = 0; i < variant->buffers.count; i++, buffer += 2) {
        bases[KERNLET_BUFFERS + i] = (intptr_t)(buffer[0] == KERNLET_PACKED ? next : model->weights.start + buffer[1]);
        next += buffer[0] == KERNLET_PACKED ? kernlet_aligned(buffer[1]) : 0;
    }
    return is_packed ? KERNLET_OK : kernlet_run(model, variant, &variant->packing, numbers);
}

static inline int kernlet_predict(kernlet_model *model, const kernlet_tensor *inputs, kernlet_tensor *outputs) {
    kernlet_variant *variant = model->variants;
    int64_t *numbers, size = 0;
    int status;
    while ((status = kernlet_match(model, variant, inputs, &numbers)))
        if (status == KERNLET_NO_MEMORY || ++variant == model->variants + model->variant_count) return status;
    if ((status = kernlet_prepare(model, variant, numbers))) return status;

    const int64_t *port, *first = variant->outputs.items, *end = first + variant->outputs.count * KERNLET_PORT_WORDS;
    for (port = first; port < end; port += KERNLET_PORT_WORDS)
        size += kernlet_aligned(kernlet_number(port + KERNLET_SIZE, numbers));
    kernlet_memory results = {NULL, NULL, 0}; /* new, as an input may be one of the last results */
    if (!kernlet_reserve(&results, size)) return KERNLET_NO_MEMORY;
    int64_t *bases = (int64_t *)model->bases.start;
    char *arena = model->arena.start, *next = results.start;
    for (int64_t i = 0; i < variant->inputs.count; i++) {
        port = variant->inputs.items + i * KERNLET_PORT_WORDS;
        size = kernlet_number(port + KERNLET_SIZE, numbers);
        if (port[KERNLET_BASE] != KERNLET_ARENA) bases[port[KERNLET_BASE]] = (intptr_t)inputs[i].data;
        else memcpy(arena + kernlet_number(port + KERNLET_OFFSET, numbers), inputs[i].data, (size_t)size);
    }
    for (port = first; port < end; port += KERNLET_PORT_WORDS) {
        if (port[KERNLET_BASE] != KERNLET_ARENA) bases[port[KERNLET_BASE]] = (intptr_t)next;
        next += kernlet_aligned(kernlet_number(port + KERNLET_SIZE, numbers));
    }
    int32_t none = 0, *error = &none;
    if (variant->error.count) error = (int32_t *)(arena + kernlet_number(variant->error.items + KERNLET_OFFSET, numbers));
    *error = 0;
    if ((status = kernlet_run(model, variant, &variant->launches, numbers)) || (status = *error)) {
        free(results.block);
        return status;
    }
    for (port = first, next = results.start; port < end; port += KERNLET_PORT_WORDS, outputs++) {
        size = kernlet_number(port + KERNLET_SIZE, numbers);
        if (port[KERNLET_BASE] == KERNLET_ARENA)
            memcpy(next, arena + kernlet_number(port + KERNLET_OFFSET, numbers), (size_t)size);
        outputs->data = next;
        outputs->rank = (int)port[KERNLET_RANK];
        for (int axis = 0; axis < KERNLET_MOST_AXES; axis++)
            outputs->shape[axis] = kernlet_number(port + KERNLET_SHAPE + 2 * axis, numbers);
        next += kernlet_aligned(size);
    }
    free(model->results.block);
    model->results = results;
    return KERNLET_OK;
}

static inline void kernlet_free(kernlet_model *model) {
    if (!model) return;
    kernlet_end_helpers(model);
    for (int64_t i = 0; i < model->variant_count; i++) free(model->variants[i].packed.block);
    kernlet_memory owned[] = {model->lists, model->weights, model->board, model->arena, model->scratch,
                              model->results, model->numbers, model->extents, model->bases, model->words};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i].block);
    free(model->variants);
    free(model);
}

static inline int kernlet_open(kernlet_model *model, int64_t plan_numbers, const char *weights) {
    int64_t size = kernlet_read(model), checksum = kernlet_read(model), count = kernlet_read(model);
    int64_t board_bytes = 8 * ($board_shares + model->threads * $line_words), level = kernlet_level();
    model->variants = (kernlet_variant *)calloc((size_t)count, sizeof(kernlet_variant));
    if (!model->variants || !kernlet_reserve(&model->lists, 8 * plan_numbers) || !kernlet_reserve(&model->board, board_bytes))
        return KERNLET_NO_MEMORY;
    for (int64_t *room = (int64_t *)model->lists.start; count--;) { /* the best come first */
        kernlet_variant *variant = model->variants + model->variant_count;
        kernlet_read_variant(model, variant, &room);
        if (model->variant_count ? variant->level == model->variants->level : variant->level <= level)
            model->variant_count++;
    }
    if (!model->variant_count) return KERNLET_OLD_PROCESSOR;
    memset(model->board.start, 0, (size_t)board_bytes);
    model->help[0] = (intptr_t)model->board.start;
    model->help[2] = $spins;
    kernlet_start_helpers(model);
    return kernlet_read_weights(model, weights, size, checksum);
}

static inline int kernlet_load(
    kernlet_model **model, const unsigned char *code, const unsigned char *plan, const char *weights, int threads
) {
    if (!(*model = (kernlet_model *)calloc(1, sizeof(kernlet_model)))) return KERNLET_NO_MEMORY;
    (*model)->code = code;
    (*model)->plan = plan;
    (*model)->threads = threads < 1 ? 1 : threads > 1024 ? 1024 : threads;
    int status = kernlet_open(*model, kernlet_read(*model), weights);
    if (status) {
        kernlet_free(*model);
        *model = NULL;
    }
    return status;
}

#elif KERNLET_FORMAT != $format
#error "these models were exported in different formats: export them with one Kernlet"
#endif

#ifndef KERNLET_HAS_$name
#define KERNLET_HAS_$name
#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs

#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char ${name}_kernlet_code[], ${name}_kernlet_plan[];
#ifdef __cplusplus
}
#endif

/* `weights` is the path of weights.bin. One call uses up to `threads` cores. On failure the model is NULL. */
static inline int ${name}_load(kernlet_model **model, const char *weights, int threads) {
    return kernlet_load(model, ${name}_kernlet_code, ${name}_kernlet_plan, weights, threads);
}
#endif
