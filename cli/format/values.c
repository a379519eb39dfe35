/* The formats of values that `log --values` and `diff` share. */
#include "cli/format/values.h"

#include <float.h>
#include <math.h>

static void append_real(GString *out, long double number, int64_t size)
{
    char text[64];

    for (int digits = size == sizeof(float) ? FLT_DIG : DBL_DIG; digits <= LDBL_DECIMAL_DIG;
         digits++) {
        snprintf(text, sizeof text, "%.*Lg", digits, number);
        if (number == (size == sizeof(float)    ? strtof(text, NULL)
                       : size == sizeof(double) ? strtod(text, NULL)
                                                : strtold(text, NULL)))
            break;
    }
    g_string_append(out, text);
}

void append_value(GString *out, const struct value_run *run, const uint8_t *bytes)
{
    long double number;

    if (!decode_number(run, bytes, &number)) {
        g_string_append(out, "0x");
        for (int64_t i = run->significant_size; i-- > 0;)
            g_string_append_printf(out, "%02x", bytes[i]);
    } else if (run->value_class == BASIC_FLOAT) {
        append_real(out, number, run->significant_size);
    } else if (run->value_class == BASIC_CHARACTER && number <= CHAR_MAX &&
               g_ascii_isprint(*bytes)) {
        g_string_append_printf(out, "'%c'", *bytes);
    } else {
        g_string_append_printf(out, "%.0Lf", number);
    }
}

json_t *value_to_json(const struct value_run *run, const uint8_t *bytes)
{
    long double number;
    bool is_number = decode_number(run, bytes, &number);

    if (run->value_class == BASIC_BYTES)
        return json_integer(*bytes);
    if (is_number && run->value_class != BASIC_FLOAT && number <= INT64_MAX)
        return json_integer((json_int_t)number);
    if (is_number && run->value_class == BASIC_FLOAT && isfinite(number) &&
        number == (double)number)
        return json_real((double)number);
    g_autoptr(GString) text = g_string_new(NULL);

    append_value(text, run, bytes);
    return json_string(text->str);
}

const char *get_type_name(const struct basic_type *type)
{
    return *type->name && g_str_is_ascii(type->name) ? type->name : "bytes";
}

void append_message_route(GString *out, const struct message *message)
{
    g_string_append(out, message->direction == DIRECTION_SEND ? "to " : "from ");
    if (message->peer >= 0)
        g_string_append_printf(out, "rank %d", message->peer);
    else
        g_string_append(out, message->peer == PEER_ANY    ? "the communicator"
                             : message->peer == PEER_NONE ? "a file"
                                                          : "an unknown process");
    if (message->tag >= 0)
        g_string_append_printf(out, ", tag %d", message->tag);
}

json_t *message_to_json(const struct message *message)
{
    const struct basic_type *uniform = buffer_get_uniform_type(&message->buffer);

    return json_pack("{ss so? so? so? ss?}", "direction",
                     message->direction == DIRECTION_SEND ? "send" : "receive", "peer",
                     message->peer >= 0 ? json_integer(message->peer) : NULL, "tag",
                     message->tag >= 0 ? json_integer(message->tag) : NULL, "bytes",
                     message->size >= 0 ? json_integer(message->size) : NULL, "type",
                     uniform ? get_type_name(uniform) : NULL);
}
