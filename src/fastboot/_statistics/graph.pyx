"""The walks over an expression's nodes, compiled because every small call makes several.

`node_type` is always `Scalar`. It is an argument because `expression.py` imports this module.
A *position* is an index into the list of values that `Expression` describes: from 0 up for the
nodes, and from -1 down for the constants.
"""

cdef enum:
    MAX_DEPTH = 1000  # as Python's default limit on recursion, which the other walks have


cdef class _Ordering:
    """The state of the depth-first walk in `topological_order`."""

    cdef type node_type
    cdef list nodes, inputs, constants
    cdef dict position_by_address, position_by_merge_key

    cdef position_of(self, item, int depth):
        """Return the position of a node or constant. A new one is added, after its arguments."""
        cdef list inputs
        address = <size_t><void*>item
        if not isinstance(item, self.node_type):
            merge_key = repr(item) if type(item) is int or type(item) is float else address
            position = self.position_by_merge_key.get(merge_key)
            if position is None:
                self.constants.append(item)
                position = self.position_by_merge_key[merge_key] = -len(self.constants)
            return position
        position = self.position_by_address.get(address)
        if position is not None:
            return position
        if depth > MAX_DEPTH:
            raise RecursionError
        inputs = [self.position_of(argument, depth + 1) for argument in item.arguments]
        position = self.position_by_merge_key.setdefault(item.merge_key(inputs), len(self.nodes))
        if position == len(self.nodes):  # no equal node came before it
            self.nodes.append(item)
            self.inputs.append(inputs)
        self.position_by_address[address] = position
        return position


def topological_order(result, type node_type):
    """List the distinct nodes that `result` needs, so that each comes after its arguments.

    Returns those nodes, the positions of each one's arguments, the constants, and the position of
    `result`.
    """
    cdef _Ordering ordering = _Ordering.__new__(_Ordering)
    ordering.node_type = node_type
    ordering.nodes, ordering.inputs, ordering.constants = [], [], []
    ordering.position_by_address, ordering.position_by_merge_key = {}, {}
    result_position = ordering.position_of(result, 0)
    return ordering.nodes, ordering.inputs, ordering.constants[::-1], result_position


def summarise(list nodes):
    """Return the total cost, the largest size, whether any lays out rows, and the reductions."""
    cdef double cost = 0, size = 1
    cdef bint lays_out_rows = False
    for node in nodes:
        cost += <double>node.cost
        size = max(size, <double>node.size)
        lays_out_rows |= node.lays_out_rows
    reductions = [node for node in nodes if node.key is not None]
    return cost, size, lays_out_rows, reductions


cpdef signature(item, type node_type, int depth=0):
    """Return a value that is equal for nodes that are built alike, or for equal constants."""
    if not isinstance(item, node_type):
        return repr(item) if type(item) in (int, float, bool) else <size_t><void*>item
    if depth > MAX_DEPTH:
        raise RecursionError
    if item.cached_signature is None:
        inputs = [signature(argument, node_type, depth + 1) for argument in item.arguments]
        item.cached_signature = hash(item.merge_key(inputs))
    return item.cached_signature


cdef inline Py_ssize_t as_index(Py_ssize_t position, Py_ssize_t n_values) noexcept:
    """Count a position from the front, since this module is built without negative indexing."""
    return position + n_values if position < 0 else position


def evaluate(expression, dict reduced, row_counts, bint keep_all):
    """Evaluate the nodes in order, and return the list of values.

    A reduction that `reduced` lacks is computed on the data as given, and added to it. Unless
    `keep_all`, each value is freed after its last use, so that its memory is reused while in cache.
    """
    cdef list nodes = expression.nodes, inputs = expression.inputs, arguments
    cdef list values = [None] * len(nodes) + expression.constants
    cdef Py_ssize_t n_values = len(values), position, source
    # For each value, the position of the last node that takes it as an argument.
    cdef bytearray memory = bytearray(n_values * sizeof(Py_ssize_t))
    cdef Py_ssize_t* last_use = <Py_ssize_t*><char*>memory
    for position in range(len(nodes)):
        for source in <list>inputs[position]:
            last_use[as_index(source, n_values)] = position

    for position in range(len(nodes)):
        node, arguments = nodes[position], []
        for source in <list>inputs[position]:
            arguments.append(values[as_index(source, n_values)])
        if (function := node.function) is not None:  # an `Apply`
            value = function(*arguments)
        elif (key := node.key) is None:  # a `Guarded`
            value = node.corrected(row_counts, *arguments)
        elif (value := reduced.get(key)) is None:  # a `Reduction`
            value = reduced[key] = node.observed(*arguments)
        values[position] = value
        for source in <list>inputs[position]:
            if not keep_all and source >= 0 and last_use[source] == position:
                values[source] = None
    return values
