"""Show the shared keywords in the API reference: the source has only `**options`."""

import inspect

import griffe


class SharedKeywords(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if not any(each.callable_path.endswith(".shared_keywords") for each in func.decorators):
            return
        if func.docstring is None:  # an overload
            return
        function = griffe.dynamic_import(func.path)
        func.docstring.value = function.__doc__
        del func.parameters["options"]
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in func.parameters:
                kind, default = griffe.ParameterKind.keyword_only, repr(parameter.default)
                func.parameters.add(griffe.Parameter(name, kind=kind, default=default))
