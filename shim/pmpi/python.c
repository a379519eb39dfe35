/* Has the layout of each supported CPython version, and walks its frames and tracebacks. */
#include "shim/pmpi/python.h"

#include "common/journal_extensions.h"
#include "shim/libc.h"
#include "shim/pmpi/writer.h"

enum { MAX_DEPTH = 128, MAX_WRITTEN_FRAMES = 32, MAX_TEXT_SIZE = 512, MAX_UTF8_SIZE = 4 };

/* The offsets that are equal in all supported versions. */
enum {
    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    STRING_LENGTH = 16,
    STRING_STATE = 32,
    TRACEBACK_NEXT = 16,
    TRACEBACK_FRAME = 24,
    TRACEBACK_INSTRUCTION = 32,
    FRAME_OBJECT_FRAME = 24, /* from 3.11, the _PyInterpreterFrame of a PyFrameObject */
};
enum {
    STRING_KIND_SHIFT = 2,
    STRING_IS_COMPACT = 0x20,
    STRING_IS_ASCII = 0x40,
    REFERENCE_TAGS = 3
};

/* Offsets in the default build. A frame is a _PyInterpreterFrame, or before 3.11 a PyFrameObject.
 */
struct python_layout {
    int minor_version;
    int thread_frame, cframe_frame; /* the latter is -1 if there is no _PyCFrame between them */
    int frame_previous, frame_code, frame_instruction;
    int code_file, code_name;
    int code_instructions; /* 0 if a frame has its instruction's index, and not a pointer */
    int thread_exceptions, item_exception, item_previous, exception_traceback;
    int ascii_data, compact_data;
};

static const struct python_layout layouts[] = {
    {8, 24, -1, 24, 32, 104, 104, 112, 0, 144, 8, 24, 32, 48, 72},
    {9, 24, -1, 24, 32, 104, 104, 112, 0, 144, 8, 24, 32, 48, 72},
    {10, 24, -1, 24, 32, 96, 104, 112, 0, 144, 8, 24, 32, 48, 72},
    {11, 56, 8, 48, 32, 56, 112, 120, 184, 120, 0, 8, 40, 48, 72},
    {12, 56, 0, 8, 0, 56, 112, 120, 192, 104, 0, 8, 40, 40, 56},
    {13, 72, -1, 8, 0, 56, 112, 120, 200, 120, 0, 8, 40, 40, 56},
    {14, 72, -1, 8, 0, 56, 112, 120, 208, 120, 0, 8, 40, 40, 56},
};

static struct {
    const struct python_layout *layout; /* NULL if this build is not supported */
    const char *(*get_thread)(void);
    int (*get_line)(const void *code, int byte_offset);
    const void *code_type, *traceback_type, *none;
} python;

struct python_frame {
    const char *code;
    int byte_offset;
};

#define load_pointer(object, offset) (*(const char *const *)((object) + (offset)))
#define load_int(object, offset) (*(const int *)((object) + (offset)))

static void select_layout(const char *version)
{
    python.get_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.traceback_type = dlsym(RTLD_DEFAULT, "PyTraceBack_Type");
    python.none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
    /* Free-threaded builds and those with Py_TRACE_REFS have a larger object header. */
    if (!python.get_thread || !python.code_type || strncmp(version, "3.", 2) != 0 ||
        load_pointer((const char *)python.code_type, OBJECT_TYPE) !=
            dlsym(RTLD_DEFAULT, "PyType_Type"))
        return;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor_version == strtol(version + 2, NULL, 10))
            python.layout = &layouts[i];
}

const void *python_find_interpreter(void)
{
    static atomic_bool has_searched;

    if (!has_searched) {
        const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");

        python.get_line = get_version ? dlsym(RTLD_DEFAULT, "PyCode_Addr2Line") : NULL;
        if (python.get_line)
            select_layout(get_version());
        dlerror();
        has_searched = true;
    }
    return (const void *)python.get_line;
}

/* NULL on a thread that Python does not know, and after the interpreter is finalized. */
static const char *get_thread(void)
{
    return python.layout ? python.get_thread() : NULL;
}

static const char *get_innermost_frame(const char *thread)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): set with the interpreter's functions
    const char *frame = thread ? load_pointer(thread, python.layout->thread_frame) : NULL;

    return frame && python.layout->cframe_frame >= 0
               ? load_pointer(frame, python.layout->cframe_frame)
               : frame;
}

/* The result has no code for a frame that only marks an entry into the interpreter. */
static struct python_frame read_frame(const char *frame)
{
    const struct python_layout *layout = python.layout;
    const char *code = (const char *)((uintptr_t)load_pointer(frame, layout->frame_code) &
                                      ~(uintptr_t)REFERENCE_TAGS);

    if (!code || load_pointer(code, OBJECT_TYPE) != python.code_type)
        return (struct python_frame){0};
    if (layout->code_instructions)
        return (struct python_frame){code, (int)(load_pointer(frame, layout->frame_instruction) -
                                                 (code + layout->code_instructions))};
    return (struct python_frame){code, load_int(frame, layout->frame_instruction) *
                                           (layout->minor_version == 10 ? 2 : 1)};
}

static const char *get_handled_exception(const char *thread)
{
    for (const char *item = thread ? load_pointer(thread, python.layout->thread_exceptions) : NULL;
         item; item = load_pointer(item, python.layout->item_previous)) {
        const char *exception = load_pointer(item, python.layout->item_exception);

        if (exception && exception != python.none)
            return exception;
    }
    return NULL;
}

/* Stores the innermost MAX_DEPTH frames of the traceback, innermost first. Returns their count. */
static size_t read_traceback(const char *exception, struct python_frame *frames)
{
    const char *first = load_pointer(exception, python.layout->exception_traceback), *entry;
    size_t depth = 0;

    for (entry = first; entry && load_pointer(entry, OBJECT_TYPE) == python.traceback_type; depth++)
        entry = load_pointer(entry, TRACEBACK_NEXT);
    entry = first;
    for (size_t i = depth; i-- > 0; entry = load_pointer(entry, TRACEBACK_NEXT)) {
        const char *frame = load_pointer(entry, TRACEBACK_FRAME);

        if (python.layout->code_instructions)
            frame = load_pointer(frame, FRAME_OBJECT_FRAME);
        if (i < MAX_DEPTH)
            frames[i] = (struct python_frame){read_frame(frame).code,
                                              load_int(entry, TRACEBACK_INSTRUCTION)};
    }
    return depth < MAX_DEPTH ? depth : MAX_DEPTH;
}

static size_t read_stack(const char *thread, struct python_frame *frames)
{
    size_t count = 0;

    for (const char *frame = get_innermost_frame(thread); frame && count < MAX_DEPTH;
         frame = load_pointer(frame, python.layout->frame_previous))
        frames[count++] = read_frame(frame);
    return count;
}

/* The file name distinguishes a code object from a freed one that had its address. */
static uint64_t hash_frames(uint64_t hash, const struct python_frame *frames, size_t count)
{
    for (const struct python_frame *frame = frames; frame < frames + count; frame++)
        if (frame->code)
            hash = journal_hash(
                hash, (uintptr_t)frame->code ^ (uint64_t)frame->byte_offset << 44 ^
                          (uintptr_t)load_pointer(frame->code, python.layout->code_file) << 8);
    return hash;
}

uint64_t python_hash_stack(void)
{
    struct python_frame frames[MAX_DEPTH];
    const char *thread = get_thread(), *exception = get_handled_exception(thread);
    uint64_t hash = hash_frames(0, frames, read_stack(thread, frames));

    if (!exception)
        return hash;
    return hash_frames(journal_hash(hash, (uintptr_t)load_pointer(exception, OBJECT_TYPE)), frames,
                       read_traceback(exception, frames));
}

static char *encode_utf8(char *out, uint32_t character)
{
    int continuation_count = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    *out++ = (char)((continuation_count ? 0xff80 >> continuation_count : 0) |
                    character >> 6 * continuation_count);
    while (continuation_count--)
        *out++ = (char)(0x80 | (character >> 6 * continuation_count & 0x3f));
    return out;
}

/* Appends at most MAX_TEXT_SIZE bytes, including a NUL. Returns the end. */
static char *append_string(char *out, const char *string)
{
    unsigned state = load_int(string, STRING_STATE), width = state >> STRING_KIND_SHIFT & 7;
    const char *data = string + (state & STRING_IS_ASCII ? python.layout->ascii_data
                                                         : python.layout->compact_data);
    const char *limit = out + MAX_TEXT_SIZE - MAX_UTF8_SIZE - 1;
    size_t length = state & STRING_IS_COMPACT ? (size_t)load_pointer(string, STRING_LENGTH) : 0;

    for (size_t i = 0; i < length && out < limit && width <= sizeof(uint32_t); i++) {
        uint32_t character = 0;

        memcpy(&character, data + i * width, width);
        out = encode_utf8(out, character ? character : '?');
    }
    *out = 0;
    return out + 1;
}

static void write_frames(enum extension_type type, const char *title,
                         const struct python_frame *frames, size_t count)
{
    static char text[(1 + 3 * MAX_WRITTEN_FRAMES) * MAX_TEXT_SIZE];
    char *end = text + sprintf(text, "%.*s", MAX_TEXT_SIZE - 1, title) + 1;

    for (size_t i = 0, written_count = 0; i < count && written_count < MAX_WRITTEN_FRAMES; i++) {
        const char *code = frames[i].code;
        char *file = end;

        if (!code)
            continue;
        end = append_string(file, load_pointer(code, python.layout->code_file));
        if (strcmp(file, "<shim>") == 0 || strstr(file, "<frozen importlib") == file) {
            end = file;
            continue;
        }
        end = append_string(end, load_pointer(code, python.layout->code_name));
        end += sprintf(end, "%d", python.get_line(code, frames[i].byte_offset)) + 1;
        written_count++;
    }
    write_definition(RECORD_EXTENSION, type, NULL, 0, text, end - text);
}

void python_write_stack(void)
{
    struct python_frame frames[MAX_DEPTH];
    const char *thread = get_thread(), *exception = get_handled_exception(thread);

    write_frames(EXTENSION_PYTHON_STACK, python.layout ? "" : "unsupported", frames,
                 read_stack(thread, frames));
    if (exception)
        write_frames(EXTENSION_PYTHON_EXCEPTION,
                     load_pointer(load_pointer(exception, OBJECT_TYPE), TYPE_NAME), frames,
                     read_traceback(exception, frames));
}
