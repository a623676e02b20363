#include "deployer/text.h"

#include <ctype.h>
#include <math.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_surrogate(long code)
{
    return code >= 0xD800 && code <= 0xDFFF;
}

long text_join_surrogates(long high, long low)
{
    bool is_pair = high >= 0xD800 && high < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF;

    return is_pair ? 0x10000 + (high - 0xD800) * 0x400 + (low - 0xDC00) : -1;
}

void text_add_character(struct buffer *out, long code)
{
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    buffer_add(out, &(unsigned char){leads[following] | code >> 6 * following}, 1);
    while (following--)
        buffer_add(out, &(unsigned char){0x80 | (code >> 6 * following & 0x3F)}, 1);
}

/* The width of the first character, or 0 if it is not valid UTF-8. */
static size_t decode_character(uint32_t *code, const char *text, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t width = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;

    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xC0 || *code > 0xF4 || width > size)
        return 0;
    *code &= 0xFFU >> (width + 1);
    for (size_t i = 1; i < width; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    return *code < smallest[width] || *code > 0x10FFFF || text_is_surrogate(*code) ? 0 : width;
}

static bool needs_escape(uint32_t code)
{
    if (code < 0x7F)
        return code < 0x20 || code == '"' || code == '\\';
    return code <= 0x9F || code == 0x2028 || code == 0x2029 || code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

static void add_escape(struct buffer *out, uint32_t code)
{
    if (code == '"' || code == '\\' || code == '\n' || code == '\t')
        buffer_add(out, (char[]){'\\', (char)(code == '\n' ? 'n' : code == '\t' ? 't' : code)}, 2);
    else
        buffer_add_format(out, "\\u%04x", code);
}

static void add_characters(struct buffer *out, const char *bytes, size_t size, bool escaping)
{
    size_t copied = 0;

    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t width = decode_character(&code, bytes + at, size - at);

        if (width && !(escaping && needs_escape(code))) {
            at += width;
            continue;
        }
        buffer_add(out, bytes + copied, at - copied);
        if (width)
            add_escape(out, code);
        else
            buffer_add_string(out, REPLACEMENT_CHARACTER);
        copied = at += width ? width : 1;
    }
    buffer_add(out, bytes + copied, size - copied);
}

void text_add_utf8(struct buffer *out, const char *bytes, size_t size)
{
    add_characters(out, bytes, size, false);
}

void text_add_quoted(struct buffer *out, const char *bytes, size_t size)
{
    buffer_add(out, "\"", 1);
    add_characters(out, bytes, size, true);
    buffer_add(out, "\"", 1);
}

void text_add_number(struct buffer *out, double number)
{
    char text[32];

    if (number == floor(number) && fabs(number) < 1e21) {
        buffer_add_format(out, "%.0f", number + 0.0); /* the addition turns -0 into 0 */
        return;
    }
    for (int digits = 1; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buffer_add_string(out, text);
}

void text_add_url_escaped(struct buffer *out, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];

        if (isalnum(byte) || (byte && strchr("-._~", byte)))
            buffer_add(out, &byte, 1);
        else
            buffer_add_format(out, "%%%02X", byte);
    }
}

void text_add_base64(struct buffer *out, const char *bytes, size_t size)
{
    unsigned char *text = mem_zeroed(size / 3 * 4 + 5);

    buffer_add(out, text, (size_t)EVP_EncodeBlock(text, (const unsigned char *)bytes, (int)size));
    free(text);
}

bool text_add_base64_decoded(struct buffer *out, const char *text, size_t size)
{
    EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    unsigned char *bytes = mem_zeroed(size + 3);
    int length = 0, rest = 0;

    EVP_DecodeInit(context);
    /* OpenSSL takes a dash for the end of the data and ignores what follows. */
    bool valid = !memchr(text, '-', size) &&
                 EVP_DecodeUpdate(context, bytes, &length, (const unsigned char *)text, (int)size) >= 0 &&
                 EVP_DecodeFinal(context, bytes + length, &rest) == 1;
    if (valid)
        buffer_add(out, bytes, (size_t)length + (size_t)rest);
    free(bytes);
    EVP_ENCODE_CTX_free(context);
    return valid;
}

static EVP_MD *sha256;

/* Looking it up costs more than a short digest. */
static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void text_sha256(char hex[SHA256_HEX_SIZE], const char *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    unsigned char digest[SHA256_DIGEST_LENGTH];

    pthread_once(&once, fetch_sha256);
    EVP_Digest(bytes, size, digest, NULL, sha256, NULL);
    for (size_t i = 0; i < 2 * sizeof digest; i++)
        hex[i] = "0123456789abcdef"[i % 2 ? digest[i / 2] & 0xF : digest[i / 2] >> 4];
    hex[2 * sizeof digest] = '\0';
}

void text_format_time(char out[TIMESTAMP_SIZE], double unix_seconds, int fraction_digits)
{
    time_t whole = (time_t)floor(unix_seconds);
    struct tm fields = {0};

    gmtime_r(&whole, &fields);
    size_t size = strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", &fields);
    int fraction = (int)((unix_seconds - (double)whole) * pow(10, fraction_digits));
    if (fraction_digits)
        snprintf(out + size, TIMESTAMP_SIZE - size, ".%0*dZ", fraction_digits, fraction);
    else
        snprintf(out + size, TIMESTAMP_SIZE - size, "Z");
}

bool text_parse_time(double *unix_seconds, const char *text)
{
    struct tm fields = {0}, zone = {0};
    char written[TIMESTAMP_SIZE];
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    double fraction = 0, unit = 1;

    if (!rest)
        return false;
    /* strptime takes short numbers and days that the month lacks, and those are not written back the same. */
    time_t whole = timegm(&fields);
    text_format_time(written, (double)whole, 0);
    if (strncmp(written, text, strlen(written) - 1) != 0)
        return false;
    if (*rest == '.' && isdigit((unsigned char)rest[1]))
        while (isdigit((unsigned char)*++rest))
            fraction += (*rest - '0') / (unit *= 10);
    if (!(rest = strptime(rest, "%z", &zone)) || *rest)
        return false;
    *unix_seconds = (double)(whole - zone.tm_gmtoff) + fraction;
    return true;
}
