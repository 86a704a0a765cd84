"""The walks over an expression's nodes, compiled because every small call makes several."""

cdef enum:
    DEEPEST = 1000  # as Python's default limit on recursion, which the other walks have


cdef class _Order:
    cdef type node_type
    cdef list nodes, inputs, constants
    cdef dict by_id, by_meaning

    cdef place(self, item, int depth):
        cdef list inputs
        address = <size_t><void*>item
        if not isinstance(item, self.node_type):
            meaning = repr(item) if type(item) is int or type(item) is float else address
            if (found := self.by_meaning.get(meaning)) is None:
                self.constants.append(item)
                found = self.by_meaning[meaning] = -len(self.constants)
            return found
        if (found := self.by_id.get(address)) is not None:
            return found
        if depth > DEEPEST:
            raise RecursionError
        inputs = [self.place(each, depth + 1) for each in item.arguments]
        found = self.by_meaning.setdefault(item.meaning(inputs), len(self.nodes))
        if found == len(self.nodes):
            self.nodes.append(item)
            self.inputs.append(inputs)
        self.by_id[address] = found
        return found


def in_order(result, type node_type):
    """The distinct nodes, the places of each one's arguments, the constants, and its own place."""
    cdef _Order order = _Order.__new__(_Order)
    order.node_type, order.nodes, order.inputs, order.constants = node_type, [], [], []
    order.by_id, order.by_meaning = {}, {}
    last = order.place(result, 0)
    return order.nodes, order.inputs, order.constants[::-1], last


def totals(list nodes):
    """Their cost, their largest size, whether any lays out rows, and the reductions among them."""
    cdef double cost = 0, size = 1
    cdef bint lays_out_rows = False
    for node in nodes:
        cost, size = cost + <double>node.cost, max(size, <double>node.size)
        lays_out_rows |= node.lays_out_rows
    return cost, size, lays_out_rows, [node for node in nodes if node.key is not None]


cpdef signature(item, type node_type, int depth=0):
    if not isinstance(item, node_type):
        return repr(item) if type(item) in (int, float, bool) else <size_t><void*>item
    if depth > DEEPEST:
        raise RecursionError
    if item.signature is None:
        inputs = [signature(each, node_type, depth + 1) for each in item.arguments]
        item.signature = hash(item.meaning(inputs))
    return item.signature


def values(expression, dict reduced, row_counts, bint keep):
    """Unless it is to `keep` them, each is dropped after its last use, while it is in cache."""
    cdef list nodes = expression.nodes, every = expression.inputs
    cdef list found = [None] * len(nodes) + expression.constants, arguments
    cdef Py_ssize_t size = len(found), place, used
    cdef bytearray memory = bytearray(size * sizeof(Py_ssize_t))
    cdef Py_ssize_t* last_users = <Py_ssize_t*><char*>memory
    for place in range(len(nodes)):
        for used in <list>every[place]:
            last_users[used + size * (used < 0)] = place
    for place in range(len(nodes)):
        node, arguments = nodes[place], []
        for used in <list>every[place]:
            arguments.append(found[used + size * (used < 0)])
        if (function := node.function) is not None:
            value = function(*arguments)
        elif (key := node.key) is None:
            value = node.mended(row_counts, *arguments)
        elif (value := reduced.get(key)) is None:
            value = reduced[key] = node.observed(*arguments)
        found[place] = value
        for used in <list>every[place]:
            if not keep and used >= 0 and last_users[used] == place:
                found[used] = None
    return found
