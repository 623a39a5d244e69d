/* Closures as programs written for libco spell them. New code can use lambdas.
 *
 *     co_ref(shared, total, names);
 *     co_func(add, shared, amount)
 *     {
 *         shared.total += amount;
 *     }
 *     co_func_end;
 *     stCoClosure_t *job = new add(shared, amount);
 *     job->exec();
 *
 * Each macro takes from one to eight variables.
 */
#ifndef CO_CLOSURE_H
#define CO_CLOSURE_H

struct stCoClosure_t {
    virtual void exec() = 0;
    virtual ~stCoClosure_t()
    {
    }
};

/* Defines the object `name`, whose members are references to the variables, under their names. */
#define co_ref(name, ...)                                                                          \
    CO_EACH_(CO_TYPEDEF_, CO_NOTHING_, name, __VA_ARGS__)                                          \
    struct type_##name {                                                                           \
        CO_EACH_(CO_REFERENCE_, CO_NOTHING_, name, __VA_ARGS__)                                    \
    } name = {__VA_ARGS__};

/* Starts the class `name`, whose constructor takes a value for each variable and keeps a copy under
 * the variable's name. The body of its exec follows, and then co_func_end. */
#define co_func(name, ...)                                                                         \
    CO_EACH_(CO_TYPEDEF_, CO_NOTHING_, name, __VA_ARGS__)                                          \
    struct name : stCoClosure_t {                                                                  \
        CO_EACH_(CO_COPY_, CO_NOTHING_, name, __VA_ARGS__)                                         \
        name(CO_EACH_(CO_PARAMETER_, CO_COMMA_, name, __VA_ARGS__))                                \
            : CO_EACH_(CO_INITIALIZER_, CO_COMMA_, name, __VA_ARGS__)                              \
        {                                                                                          \
        }                                                                                          \
        void exec()

#define co_func_end }

/* A variable's type is named outside the class, since inside it the name means the member. */
#define CO_TYPEDEF_(name, variable) typedef __typeof__(variable) co_##name##_##variable##_t;
#define CO_REFERENCE_(name, variable) co_##name##_##variable##_t &variable;
#define CO_COPY_(name, variable) co_##name##_##variable##_t variable;
#define CO_PARAMETER_(name, variable) const co_##name##_##variable##_t &co_given_##variable
#define CO_INITIALIZER_(name, variable) variable(co_given_##variable)

/* Expands to each(name, variable) for every variable, with between() between them. */
#define CO_EACH_(each, between, name, ...)                                                         \
    CO_NINTH_(__VA_ARGS__, CO_EACH_8_, CO_EACH_7_, CO_EACH_6_, CO_EACH_5_, CO_EACH_4_, CO_EACH_3_, \
              CO_EACH_2_, CO_EACH_1_, none)                                                        \
    (each, between, name, __VA_ARGS__)
#define CO_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define CO_EACH_1_(e, b, n, first) e(n, first)
#define CO_EACH_2_(e, b, n, first, ...) e(n, first) b() CO_EACH_1_(e, b, n, __VA_ARGS__)
#define CO_EACH_3_(e, b, n, first, ...) e(n, first) b() CO_EACH_2_(e, b, n, __VA_ARGS__)
#define CO_EACH_4_(e, b, n, first, ...) e(n, first) b() CO_EACH_3_(e, b, n, __VA_ARGS__)
#define CO_EACH_5_(e, b, n, first, ...) e(n, first) b() CO_EACH_4_(e, b, n, __VA_ARGS__)
#define CO_EACH_6_(e, b, n, first, ...) e(n, first) b() CO_EACH_5_(e, b, n, __VA_ARGS__)
#define CO_EACH_7_(e, b, n, first, ...) e(n, first) b() CO_EACH_6_(e, b, n, __VA_ARGS__)
#define CO_EACH_8_(e, b, n, first, ...) e(n, first) b() CO_EACH_7_(e, b, n, __VA_ARGS__)
#define CO_NOTHING_()
#define CO_COMMA_() ,

#endif
