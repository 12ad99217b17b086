/* From a template's text to tokens. This is where the white space around tags goes. */
#include "base/utf8.h"
#include "text/jinja/syntax.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define BLANKS " \t\f\v"
#define SPACES BLANKS "\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct lexer {
    jinja *j;
    const char *source, *at;
    jinja_token **end; /* where the next token goes */
    int64_t open_braces;
} lexer;

static bool is_among(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static void advance(lexer *lx, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lx->at[i] == '\n')
            lx->j->line++;
    lx->at += count;
}

static const char *copy_of(lexer *lx, size_t count)
{
    char *copy = sn_jinja_alloc(lx->j, (int64_t)count + 1, 1);
    return copy ? memcpy(copy, lx->at, count) : "";
}

static void add_token(lexer *lx, jinja_token_kind kind, const char *spelling, jinja_value value)
{
    jinja_token *token = sn_jinja_alloc(lx->j, 1, sizeof *token);
    if (!token)
        return;
    *token = (jinja_token){.kind = kind, .line = lx->j->line, .spelling = spelling, .value = value};
    *lx->end = token;
    lx->end = &token->next;
}

static void take_word(lexer *lx, jinja_token_kind kind, size_t length)
{
    add_token(lx, kind, copy_of(lx, length), jinja_none());
    advance(lx, length);
}

/* Inside a tag */

static size_t exponent_length(const char *at)
{
    if (*at != 'e' && *at != 'E')
        return 0;
    size_t prefix = is_among(at[1], "+-") ? 2 : 1;
    size_t digits = strspn(at + prefix, DIGITS);
    return digits > 0 ? prefix + digits : 0;
}

/* After a dot it is an index, as in pairs.0.1, and has no fraction. */
static void take_number(lexer *lx)
{
    size_t whole = strspn(lx->at, DIGITS);
    size_t length = whole;
    if (lx->at[-1] != '.') {
        if (lx->at[length] == '.' && is_among(lx->at[length + 1], DIGITS))
            length += 1 + strspn(lx->at + length + 1, DIGITS);
        length += exponent_length(lx->at + length);
    }
    const char *digits = copy_of(lx, length);
    jinja_value number = length == whole ? jinja_int(0) : jinja_real(0);
    bool is_sound = length == whole ? sn_parse_int(digits, &number.integer)
                                    : sn_parse_real(digits, &number.real);
    if (!is_sound)
        sn_jinja_fail(lx->j, "the number %.40s is too large", digits);
    add_token(lx, TOKEN_LITERAL, "", number);
    advance(lx, length);
}

/* The character that `count` digits of a base stand for. */
static void take_code(lexer *lx, jinja_builder *text, size_t count, int base)
{
    bool is_whole = strspn(lx->at, DIGITS "abcdefABCDEF") >= count;
    long code = is_whole ? strtol(copy_of(lx, count), NULL, base) : -1;
    if (code < 0 || code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code)) {
        sn_jinja_fail(lx->j, "an escape in a string stands for no character");
        return;
    }
    sn_jinja_put_char(lx->j, text, (jinja_char)code);
    advance(lx, count);
}

/* After a backslash. As in Python, one that starts no escape stays. */
static void take_escape(lexer *lx, jinja_builder *text)
{
    static const char letters[] = "abfnrtv\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";
    static const char widths[] = "xuU"; /* of 2, 4 and 8 digits */
    char letter = *lx->at;
    if (is_among(letter, letters)) {
        sn_jinja_put_char(lx->j, text, meanings[strchr(letters, letter) - letters]);
        advance(lx, 1);
    } else if (is_among(letter, widths)) {
        advance(lx, 1);
        take_code(lx, text, (size_t)2 << (strchr(widths, letter) - widths), 16);
    } else if (is_among(letter, "01234567")) {
        take_code(lx, text, (size_t)sn_imin((int64_t)strspn(lx->at, "01234567"), 3), 8);
    } else if (letter == '\n') {
        advance(lx, 1);
    } else if (letter == 'N') {
        sn_jinja_refuse(lx->j, "escape", "\\N");
    } else {
        sn_jinja_put_char(lx->j, text, '\\');
    }
}

static void take_string(lexer *lx)
{
    char quote = *lx->at;
    int first_line = lx->j->line;
    jinja_builder text = {0};
    advance(lx, 1);
    while (*lx->at != quote && sn_ok(lx->j->cx)) {
        size_t plain = strcspn(lx->at, quote == '"' ? "\"\\" : "'\\");
        sn_jinja_put_bytes(lx->j, &text, lx->at, (int64_t)plain, 0);
        advance(lx, plain);
        if (*lx->at == '\0') {
            lx->j->line = first_line;
            sn_jinja_fail(lx->j, "a string has no end");
        } else if (*lx->at == '\\') {
            advance(lx, 1);
            take_escape(lx, &text);
        }
    }
    add_token(lx, TOKEN_LITERAL, "", sn_jinja_built(text));
    if (*lx->at == quote)
        advance(lx, 1);
}

static void take_symbol(lexer *lx)
{
    for (const char *const *pair = SN_NAMES("==", "!=", "<=", ">=", "//", "**"); *pair; pair++) {
        if (sn_starts_with(lx->at, *pair)) {
            take_word(lx, TOKEN_SYMBOL, 2);
            return;
        }
    }
    if (!is_among(*lx->at, "+-*/%~<>=()[]{}.,:|"))
        sn_jinja_fail(lx->j, "\"%.*s\" has no meaning in a tag",
                      sn_utf8_length(lx->at, (int64_t)strnlen(lx->at, 4)), lx->at);
    if (*lx->at == '{')
        lx->open_braces++;
    if (*lx->at == '}')
        lx->open_braces--;
    take_word(lx, TOKEN_SYMBOL, 1);
}

/* Tags */

/* The length of the tag's end if it is here, with any "-" or "+" before it; or 0. */
static size_t closing_length(const lexer *lx, const char *closing)
{
    size_t sign = is_among(*lx->at, "-+") ? 1 : 0;
    return lx->open_braces <= 0 && sn_starts_with(lx->at + sign, closing) ? sign + 2 : 0;
}

/* A "-" takes all white space after the tag. Unless it has a "+", a tag that prints nothing takes
 * the newline after it. */
static void leave_tag(lexer *lx, const char *closing)
{
    char sign = *lx->at;
    advance(lx, closing_length(lx, closing));
    if (sign == '-')
        advance(lx, strspn(lx->at, SPACES));
    else if (sign != '+' && *lx->at == '\n' && strcmp(closing, "}}") != 0)
        advance(lx, 1);
}

static void take_comment(lexer *lx)
{
    const char *end = strstr(lx->at, "#}");
    if (!end) {
        sn_jinja_fail(lx->j, "a comment has no end");
        return;
    }
    if (end > lx->at && is_among(end[-1], "-+"))
        end--;
    advance(lx, (size_t)(end - lx->at));
    leave_tag(lx, "#}");
}

static void take_tag(lexer *lx, const char *opening, const char *closing)
{
    int first_line = lx->j->line;
    add_token(lx, TOKEN_SYMBOL, opening, jinja_none());
    while (sn_ok(lx->j->cx)) {
        advance(lx, strspn(lx->at, SPACES));
        if (closing_length(lx, closing) > 0) {
            add_token(lx, TOKEN_SYMBOL, closing, jinja_none());
            leave_tag(lx, closing);
            return;
        }
        if (*lx->at == '\0') {
            lx->j->line = first_line;
            sn_jinja_fail(lx->j, "\"%s\" has no \"%s\"", opening, closing);
        } else if (is_among(*lx->at, LETTERS)) {
            take_word(lx, TOKEN_NAME, strspn(lx->at, LETTERS DIGITS));
        } else if (is_among(*lx->at, DIGITS)) {
            take_number(lx);
        } else if (is_among(*lx->at, "'\"")) {
            take_string(lx);
        } else {
            take_symbol(lx);
        }
    }
}

static const char *next_tag(const char *at)
{
    while (*at && !(at[0] == '{' && is_among(at[1], "{%#")))
        at++;
    return at;
}

/* Where the data before a tag ends. A "-" takes all white space before the tag. Unless it has a
 * "+", a tag that prints nothing takes its own indentation. */
static const char *end_of_data(const lexer *lx, const char *tag)
{
    if (*tag == '\0' || tag[2] == '+')
        return tag;
    bool takes_all = tag[2] == '-';
    const char *end = tag;
    while (end > lx->at && is_among(end[-1], takes_all ? SPACES : BLANKS))
        end--;
    bool is_indentation = end == lx->source || end[-1] == '\n';
    return takes_all || (is_indentation && tag[1] != '{') ? end : tag;
}

static void take_data(lexer *lx, const char *tag)
{
    jinja_builder text = {0};
    sn_jinja_put_bytes(lx->j, &text, lx->at, end_of_data(lx, tag) - lx->at, 0);
    if (text.count > 0)
        add_token(lx, TOKEN_DATA, "", sn_jinja_built(text));
    advance(lx, (size_t)(tag - lx->at));
}

/* Without a byte-order mark, with every line end as "\n", and without the last. */
static const char *tidy(jinja *j, const char *source)
{
    int64_t size = (int64_t)strlen(source);
    char *copy = sn_jinja_alloc(j, size + 1, 1);
    if (!copy)
        return "";
    int64_t length = 0;
    for (int64_t i = sn_bom_length(source, size); i < size; i++) {
        if (source[i] == '\r' && source[i + 1] == '\n')
            continue;
        copy[length] = source[i];
        if (source[i] == '\r')
            copy[length] = '\n';
        length++;
    }
    if (length > 0 && copy[length - 1] == '\n')
        copy[length - 1] = '\0';
    return copy;
}

jinja_token *sn_jinja_lex(jinja *j, const char *source)
{
    jinja_token *first = NULL;
    lexer lx = {.j = j, .source = tidy(j, source), .end = &first};
    lx.at = lx.source;
    while (*lx.at && sn_ok(j->cx)) {
        const char *tag = next_tag(lx.at);
        take_data(&lx, tag);
        if (*tag == '\0')
            break;
        advance(&lx, is_among(tag[2], "-+") ? 3 : 2);
        lx.open_braces = 0;
        if (tag[1] == '#')
            take_comment(&lx);
        else if (tag[1] == '{')
            take_tag(&lx, "{{", "}}");
        else
            take_tag(&lx, "{%", "%}");
    }
    add_token(&lx, TOKEN_END, "", jinja_none());
    return sn_ok(j->cx) ? first : NULL;
}
