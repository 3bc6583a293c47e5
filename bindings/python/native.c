/* The module tallyho._native: the calls that are made inside measured code, in C for their cost.
 * It uses Python's stable ABI, so one build serves 3.10 and later. Every call holds the GIL. */
#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <tallyho.h>

/* A table of methods has one type for functions of several. */
#define ANY_FUNCTION(function) ((void (*)(void))(function))
#define METHOD(name, function, flags)                                                              \
    { name, (PyCFunction)ANY_FUNCTION(function), flags, NULL }

static PyObject *error_type;

static PyObject *text_of(const char *bytes) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "backslashreplace");
}

static PyObject *raise_error(int status) {
    PyObject *arguments = Py_BuildValue("(iN)", -status, text_of(tallyho_error()));
    if (arguments)
        PyErr_SetObject(error_type, arguments);
    Py_XDECREF(arguments);
    return NULL;
}

static PyObject *none_or_error(int status) {
    return status < 0 ? raise_error(status) : Py_NewRef(Py_None);
}

static void free_object(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

/* ---- Regions ---- */

/* It has no state of a call, so threads and recursion may share it. */
struct region {
    PyObject base;
    tallyho_site site;
    char *name;
};

static PyObject *region_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    char *names[] = {(char[]){"name"}, NULL};
    PyObject *text, *bytes;
    char *name;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "U:region", names, &text) ||
        !(bytes = PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape")))
        return NULL;
    struct region *region = NULL;
    if (PyBytes_AsStringAndSize(bytes, &name, NULL) == 0)
        region = (struct region *)PyType_GenericNew(type, NULL, NULL);
    if (region && !(region->name = strdup(name))) {
        Py_CLEAR(region);
        PyErr_NoMemory();
    }
    Py_DECREF(bytes);
    return (PyObject *)region;
}

static void region_free(struct region *region) {
    free(region->name);
    free_object(&region->base);
}

/* These two raise nothing: a mistake in measuring must not end the program, and the result has a
 * warning of it. */
static PyObject *region_enter(struct region *region, PyObject *unused) {
    (void)unused;
    tallyho_region_begin_at(&region->site, region->name);
    Py_RETURN_NONE;
}

static PyObject *region_exit(struct region *region, PyObject *const *exception, Py_ssize_t count) {
    (void)exception, (void)count;
    tallyho_region_end_at(&region->site, region->name);
    Py_RETURN_NONE;
}

static PyMethodDef region_methods[] = {
    METHOD("__enter__", region_enter, METH_NOARGS),
    METHOD("__exit__", region_exit, METH_FASTCALL),
    METHOD("begin", region_enter, METH_NOARGS),
    METHOD("end", region_exit, METH_FASTCALL),
    {0},
};

static PyType_Spec region_spec = {"tallyho._native.Region", sizeof(struct region), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                                  (PyType_Slot[]){{Py_tp_new, region_new},
                                                  {Py_tp_dealloc, region_free},
                                                  {Py_tp_methods, region_methods},
                                                  {0}}};

/* An integer or a float, since flops are often worked out as 2 / 3 * n**3. */
static int convert_amount(PyObject *object, uint64_t *amount) {
    PyObject *whole = PyFloat_Check(object) ? PyLong_FromDouble(round(PyFloat_AsDouble(object)))
                                            : PyNumber_Index(object);
    *amount = whole ? PyLong_AsUnsignedLongLong(whole) : 0;
    Py_XDECREF(whole);
    return !PyErr_Occurred();
}

static PyObject *declare_work(PyObject *module, PyObject *arguments, PyObject *keywords) {
    char *names[] = {(char[]){"flops"}, (char[]){"bytes"}, (char[]){"precision"},
                     (char[]){"threads"}, NULL};
    uint64_t flops = 0, bytes = 0;
    const char *precision = "double";
    int threads = 1;
    (void)module;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O&O&$si:work", names, convert_amount,
                                     &flops, convert_amount, &bytes, &precision, &threads))
        return NULL;
    int is_single = strcmp(precision, "single") == 0;
    if (!is_single && strcmp(precision, "double") != 0)
        return PyErr_Format(PyExc_ValueError, "precision must be 'double' or 'single', not '%s'",
                            precision);
    if (threads < 1)
        return PyErr_Format(PyExc_ValueError, "threads must be at least 1, not %d", threads);
    return none_or_error(tallyho_region_work_as(
        flops, bytes, is_single ? TALLYHO_PRECISION_SINGLE : TALLYHO_PRECISION_DOUBLE,
        (unsigned)threads));
}

static PyObject *add_events(PyObject *module, PyObject *arguments) {
    const char *events;
    (void)module;
    return PyArg_ParseTuple(arguments, "s:add_events", &events)
               ? none_or_error(tallyho_regions_add_events(events))
               : NULL;
}

static PyObject *write_report(PyObject *module, PyObject *arguments) {
    int format;
    char *bytes = NULL;
    size_t length;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "i:report", &format))
        return NULL;
    FILE *stream = open_memstream(&bytes, &length);
    if (!stream)
        return PyErr_NoMemory();
    int status = tallyho_regions_write(stream, (tallyho_format)format);
    fclose(stream);
    PyObject *text = status < 0 ? raise_error(status) : bytes ? text_of(bytes) : PyErr_NoMemory();
    free(bytes);
    return text;
}

static PyObject *save_regions(PyObject *module, PyObject *path) {
    PyObject *bytes;
    (void)module;
    if (!PyUnicode_FSConverter(path, &bytes))
        return NULL;
    PyObject *outcome = none_or_error(tallyho_regions_save(PyBytes_AsString(bytes)));
    Py_DECREF(bytes);
    return outcome;
}

static PyObject *clear_regions(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return none_or_error(tallyho_regions_clear());
}

/* ---- Counter sets ---- */

enum { MOST_EVENTS = 128 }; /* as tallyho_counters_open() says */

struct counters {
    PyObject base;
    tallyho_counters *set; /* NULL once it is closed */
    PyObject *names;       /* a tuple, with one for each value */
    /* What read() and describe() give once it is closed; NULL if they were not to be had. */
    PyObject *last_values, *last_descriptions;
};

static PyObject *raise_closed(void) {
    PyErr_SetString(PyExc_ValueError, "the counter set is closed");
    return NULL;
}

static PyObject *dict_of(const struct counters *counters, const uint64_t *values) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < PyTuple_Size(counters->names); i++) {
        PyObject *value = values[i] == TALLYHO_UNAVAILABLE ? Py_NewRef(Py_None)
                                                           : PyLong_FromUnsignedLongLong(values[i]);
        if (!value || PyDict_SetItem(dict, PyTuple_GetItem(counters->names, i), value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *counters_read(struct counters *counters, PyObject *unused) {
    uint64_t values[MOST_EVENTS];
    (void)unused;
    if (!counters->set)
        return counters->last_values ? PyDict_Copy(counters->last_values) : raise_closed();
    int status = tallyho_counters_read(counters->set, values);
    return status < 0 ? raise_error(status) : dict_of(counters, values);
}

static PyObject *counters_difference(struct counters *counters, PyObject *unused) {
    uint64_t values[MOST_EVENTS];
    (void)unused;
    if (!counters->set)
        return raise_closed();
    int status = tallyho_counters_difference(counters->set, values);
    return status < 0 ? raise_error(status) : dict_of(counters, values);
}

static PyObject *describe_event(const struct counters *counters, Py_ssize_t index) {
    tallyho_event_info info = {.size = sizeof info};
    if (!counters->set) /* another thread ran while memory was being collected */
        return raise_closed();
    int status = tallyho_counters_describe(counters->set, (size_t)index, &info);
    return status < 0
               ? raise_error(status)
               : Py_BuildValue("(sssNdN)", info.name, info.source, info.unit, text_of(info.note),
                               info.coverage, PyBool_FromLong(info.under_translation));
}

static PyObject *counters_describe(struct counters *counters, PyObject *unused) {
    (void)unused;
    if (!counters->set)
        return Py_XNewRef(counters->last_descriptions) ?: raise_closed();
    Py_ssize_t count = (Py_ssize_t)tallyho_counters_size(counters->set);
    PyObject *all = PyTuple_New(count);
    for (Py_ssize_t i = 0; all && i < count; i++) {
        PyObject *description = describe_event(counters, i);
        if (!description || PyTuple_SetItem(all, i, description) < 0)
            Py_CLEAR(all);
    }
    return all;
}

static PyObject *counters_metric(struct counters *counters, PyObject *arguments) {
    uint64_t values[MOST_EVENTS];
    const char *name;
    PyObject *given = Py_None;
    if (!PyArg_ParseTuple(arguments, "s|O:metric", &name, &given))
        return NULL;
    PyObject *counts = given == Py_None ? counters_read(counters, NULL) : Py_NewRef(given);
    for (Py_ssize_t i = 0; counts && i < PyTuple_Size(counters->names); i++) {
        PyObject *value = PyObject_GetItem(counts, PyTuple_GetItem(counters->names, i));
        values[i] = TALLYHO_UNAVAILABLE;
        if (!value || (value != Py_None && !convert_amount(value, &values[i])))
            Py_CLEAR(counts);
        Py_XDECREF(value);
    }
    if (!counts)
        return NULL;
    Py_DECREF(counts);
    if (!counters->set)
        return raise_closed();
    double ratio;
    int status = tallyho_counters_metric(counters->set, name, values, &ratio);
    return status == -ENODATA ? Py_NewRef(Py_None)
           : status < 0       ? raise_error(status)
                              : PyFloat_FromDouble(ratio);
}

static PyObject *control(struct counters *counters, int (*call)(tallyho_counters *)) {
    return counters->set ? none_or_error(call(counters->set)) : raise_closed();
}

static PyObject *counters_start(struct counters *counters, PyObject *unused) {
    (void)unused;
    return control(counters, tallyho_counters_start);
}

static PyObject *counters_stop(struct counters *counters, PyObject *unused) {
    (void)unused;
    return control(counters, tallyho_counters_stop);
}

static PyObject *counters_reset(struct counters *counters, PyObject *unused) {
    (void)unused;
    return control(counters, tallyho_counters_reset);
}

static PyObject *counters_enter(struct counters *counters, PyObject *unused) {
    (void)unused;
    if (!counters->set)
        return raise_closed();
    int status = tallyho_counters_start(counters->set) ?: tallyho_counters_reset(counters->set);
    return status < 0 ? raise_error(status) : Py_NewRef(&counters->base);
}

/* Any thread may close a set, but only its own can take the last figures. */
static PyObject *counters_close(struct counters *counters, PyObject *const *exception,
                                Py_ssize_t count) {
    (void)exception, (void)count;
    if (counters->set && tallyho_counters_stop(counters->set) == 0) {
        counters->last_values = counters_read(counters, NULL);
        if (counters->last_values)
            counters->last_descriptions = counters_describe(counters, NULL);
    }
    tallyho_counters_close(counters->set);
    counters->set = NULL;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int take_names(struct counters *counters) {
    PyObject *all = counters_describe(counters, NULL);
    counters->names = all ? PyTuple_New(PyTuple_Size(all)) : NULL;
    for (Py_ssize_t i = 0; counters->names && i < PyTuple_Size(all); i++)
        PyTuple_SetItem(counters->names, i, Py_NewRef(PyTuple_GetItem(PyTuple_GetItem(all, i), 0)));
    Py_XDECREF(all);
    return counters->names ? 0 : -1;
}

static PyObject *counters_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    tallyho_counters_options options = {.size = sizeof options};
    const char *events;
    int translate;
    (void)keywords;
    if (!PyArg_ParseTuple(arguments, "sppiz:Counters", &events, &options.allow_unavailable,
                          &options.start_stopped, &translate, &options.cache_model))
        return NULL;
    options.translate = (tallyho_translate)translate;
    struct counters *counters = (struct counters *)PyType_GenericNew(type, NULL, NULL);
    if (!counters)
        return NULL;
    int status = tallyho_counters_open(&counters->set, events, &options);
    if (status < 0)
        raise_error(status);
    if (status < 0 || take_names(counters) < 0)
        Py_CLEAR(counters);
    else
        tallyho_counters_reset(counters->set); /* taking the names is no work of the program's */
    return (PyObject *)counters;
}

static void counters_free(struct counters *counters) {
    tallyho_counters_close(counters->set);
    Py_XDECREF(counters->names);
    Py_XDECREF(counters->last_values);
    Py_XDECREF(counters->last_descriptions);
    free_object(&counters->base);
}

static PyMethodDef counters_methods[] = {
    METHOD("__enter__", counters_enter, METH_NOARGS),
    METHOD("__exit__", counters_close, METH_FASTCALL),
    METHOD("close", counters_close, METH_FASTCALL),
    METHOD("read", counters_read, METH_NOARGS),
    METHOD("difference", counters_difference, METH_NOARGS),
    METHOD("start", counters_start, METH_NOARGS),
    METHOD("stop", counters_stop, METH_NOARGS),
    METHOD("reset", counters_reset, METH_NOARGS),
    METHOD("metric", counters_metric, METH_VARARGS),
    METHOD("_describe", counters_describe, METH_NOARGS),
    {0},
};

static PyType_Spec counters_spec = {"tallyho._native.Counters", sizeof(struct counters), 0,
                                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                                    (PyType_Slot[]){{Py_tp_new, counters_new},
                                                    {Py_tp_dealloc, counters_free},
                                                    {Py_tp_methods, counters_methods},
                                                    {0}}};

/* ---- The module ---- */

static PyMethodDef functions[] = {
    METHOD("work", declare_work, METH_VARARGS | METH_KEYWORDS),
    METHOD("add_events", add_events, METH_VARARGS),
    METHOD("report", write_report, METH_VARARGS),
    METHOD("save", save_regions, METH_O),
    METHOD("clear", clear_regions, METH_NOARGS),
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tallyho._native", .m_size = -1,
                                        .m_methods = functions};

static int add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return status;
}

/* Translated counts then leave out our arguments and results, as they do the library's work. */
static void exclude_own_work(void) {
    void (*const own[])(void) = {ANY_FUNCTION(region_enter),        ANY_FUNCTION(region_exit),
                                 ANY_FUNCTION(declare_work),        ANY_FUNCTION(counters_read),
                                 ANY_FUNCTION(counters_difference), ANY_FUNCTION(counters_metric)};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        tallyho_exclude_function(own[i]);
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    exclude_own_work();
    error_type = PyErr_NewException("tallyho.Error", PyExc_OSError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
                   PyModule_AddStringConstant(module, "version", tallyho_version()) < 0 ||
                   add_type(module, &region_spec) < 0 || add_type(module, &counters_spec) < 0))
        Py_CLEAR(module);
    return module;
}
