/* Decides which variables are secrets, and searches for their values. */
#include "recording/secrets.h"

#include <unistd.h>

/* The exceptions are names of settings: an InfiniBand partition, a tokenizer, a keyboard. */
#define SECRET_NAME_PATTERN                                                                        \
    "TOKEN(?!IZ)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(?<!_P)KEY(?!BOARD|MAP|WORD)|COOKIE|"      \
    "(^|_)(PASS|AUTH(?!_SOCK)|AUTHORIZATION|BEARER|CREDS?|JWT|PAT)(_|$)|_PWD$"
#define URL_WITH_PASSWORD_PATTERN "://[^/@: ]*:[^/@ ]+@"

/* Shorter values occur by chance. */
enum { MIN_DISTINCTIVE_LENGTH = 6, MIN_DISTINCTIVE_NUMBER_LENGTH = 10 };

static void free_secret(void *data)
{
    struct secret *secret = data;

    g_free(secret->name);
    g_free(secret->assignment);
    g_hash_table_unref(secret->edges);
    g_free(secret);
}

GPtrArray *secrets_new(void)
{
    return g_ptr_array_new_with_free_func(free_secret);
}

/* A Base64 string can also start with a slash. */
static bool is_path(const char *value)
{
    g_autofree char *top_directory = g_strndup(value, 1 + strcspn(value + 1, "/"));

    return *value == '/' && value[1] != '/' && access(top_directory, F_OK) == 0;
}

static bool is_distinctive(const char *value)
{
    bool is_number = !value[strspn(value, "0123456789.-")];

    return strlen(value) >= (is_number ? MIN_DISTINCTIVE_NUMBER_LENGTH : MIN_DISTINCTIVE_LENGTH) &&
           !is_path(value);
}

static bool matches_pattern(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static guint hash_fragment(const void *bytes)
{
    guint halves[2];

    memcpy(halves, bytes, sizeof halves);
    return halves[0] * 31 + halves[1];
}

static gboolean are_fragments_equal(const void *left, const void *right)
{
    return memcmp(left, right, MIN_REGISTER_FRAGMENT) == 0;
}

/* `value` points into the environment. */
static void add_edges(struct secret *secret, const char *value)
{
    enum { SIZE = MIN_REGISTER_FRAGMENT };
    const char *end = value + strlen(value);

    for (const char *start = value - (SIZE - 1); start < end; start++) {
        const char *first = MAX(start, value), *last = MIN(start + SIZE, end);

        if (last - first == SIZE)
            continue;
        char *redacted = g_memdup2(start, SIZE);

        memset(redacted + (first - start), REDACTED_BYTE, last - first);
        g_hash_table_insert(secret->edges, g_memdup2(start, SIZE), redacted);
    }
}

void secrets_add_variable(GPtrArray *secrets, const char *assignment)
{
    size_t name_length = strcspn(assignment, "=");
    g_autofree char *name = g_strndup(assignment, name_length);
    const char *value = assignment + name_length + (assignment[name_length] == '=');

    /* An empty value, or one that was redacted before, discloses nothing. */
    if (!value[strspn(value, (char[]){REDACTED_BYTE, 0})])
        return;
    for (size_t i = 0; i < secrets->len; i++) {
        if (g_str_equal(((struct secret *)secrets->pdata[i])->assignment, assignment)) {
            add_edges(secrets->pdata[i], value);
            return;
        }
    }
    if (!matches_pattern(SECRET_NAME_PATTERN, name) &&
        !(strstr(value, "://") && matches_pattern(URL_WITH_PASSWORD_PATTERN, value)))
        return;
    struct secret *secret = g_new(struct secret, 1);

    *secret =
        (struct secret){g_steal_pointer(&name), g_strdup(assignment), NULL, is_distinctive(value),
                        g_hash_table_new_full(hash_fragment, are_fragments_equal, g_free, g_free)};
    secret->value = secret->assignment + name_length + 1;
    add_edges(secret, value);
    g_ptr_array_add(secrets, secret);
}

static uint16_t get_prefix(const char *bytes)
{
    return (uint8_t)bytes[0] << 8 | (uint8_t)bytes[1];
}

static void index_edge(void *edge, void *redacted, void *context)
{
    struct redactor *redactor = context;
    char *previous = g_hash_table_lookup(redactor->edges, edge);

    /* Two adjacent secrets can share an edge. */
    for (size_t i = 0; previous && i < MIN_REGISTER_FRAGMENT; i++)
        if (((char *)redacted)[i] == REDACTED_BYTE)
            previous[i] = REDACTED_BYTE;
    if (!previous)
        g_hash_table_insert(redactor->edges, edge, g_memdup2(redacted, MIN_REGISTER_FRAGMENT));
    redactor->has_prefix[get_prefix(edge)] = true;
}

struct redactor *redactor_new(struct secret **secrets, size_t count)
{
    struct redactor *redactor = g_new0(struct redactor, 1);

    redactor->secrets = secrets;
    redactor->count = count;
    redactor->fragments = g_hash_table_new(hash_fragment, are_fragments_equal);
    redactor->edges = g_hash_table_new_full(hash_fragment, are_fragments_equal, NULL, g_free);
    for (size_t i = 0; i < count; i++) {
        const char *value = secrets[i]->value;

        g_hash_table_foreach(secrets[i]->edges, index_edge, redactor);
        redactor->max_length = MAX(redactor->max_length, strlen(secrets[i]->assignment));
        for (size_t rest = secrets[i]->is_distinctive ? strlen(value) : 0;
             rest >= MIN_REGISTER_FRAGMENT; rest--, value++) {
            g_hash_table_add(redactor->fragments, (char *)value);
            redactor->has_prefix[get_prefix(value)] = true;
        }
    }
    return redactor;
}

void redactor_free(struct redactor *redactor)
{
    g_hash_table_unref(redactor->fragments);
    g_hash_table_unref(redactor->edges);
    g_free(redactor);
}

static bool redact_value(const struct secret *secret, const char *input, char *output, size_t size)
{
    const char *pattern = secret->is_distinctive ? secret->value : secret->assignment;
    size_t pattern_length = strlen(pattern), value_length = strlen(secret->value);
    bool is_found = false;

    for (const char *match = input;
         (match = memmem(match, input + size - match, pattern, pattern_length)); match++) {
        size_t end = match - input + pattern_length;

        /* "KEY=1" does not occur in "KEY=10". */
        if (secret->is_distinctive || end == size || !g_ascii_isalnum(input[end])) {
            memset(output + end - value_length, REDACTED_BYTE, value_length);
            is_found = true;
        }
    }
    return is_found;
}

/* Only aligned words count, since an edge says little about the bytes around it. */
static bool redact_edges(const struct redactor *redactor, const char *input, char *output,
                         size_t size)
{
    bool is_found = false;

    for (size_t offset = 0; offset + MIN_REGISTER_FRAGMENT <= size;
         offset += MIN_REGISTER_FRAGMENT) {
        const char *redacted = redactor->has_prefix[get_prefix(input + offset)]
                                   ? g_hash_table_lookup(redactor->edges, input + offset)
                                   : NULL;

        for (size_t i = 0; redacted && i < MIN_REGISTER_FRAGMENT; i++)
            if (redacted[i] == REDACTED_BYTE)
                output[offset + i] = REDACTED_BYTE;
        is_found |= redacted != NULL;
    }
    return is_found;
}

bool redact_bytes(const struct redactor *redactor, const void *input, void *output, size_t size,
                  size_t min_fragment)
{
    const char *bytes = input;
    bool is_found =
        min_fragment == MIN_REGISTER_FRAGMENT && redact_edges(redactor, input, output, size);

    for (size_t i = 0; size && i < redactor->count; i++)
        is_found |= redact_value(redactor->secrets[i], bytes, output, size);
    for (size_t offset = 0; offset + min_fragment <= size; offset++) {
        const char *fragment = redactor->has_prefix[get_prefix(bytes + offset)]
                                   ? g_hash_table_lookup(redactor->fragments, bytes + offset)
                                   : NULL;
        size_t length = 0;

        while (fragment && fragment[length] && offset + length < size &&
               fragment[length] == bytes[offset + length])
            length++;
        if (length >= min_fragment) {
            memset((char *)output + offset, REDACTED_BYTE, length);
            is_found = true;
        }
    }
    return is_found;
}
