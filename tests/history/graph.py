"""Short cycles in a large directed graph, in linear time."""
import collections

STARTS_TRIED = 8


class Graph:
    def __init__(self):
        self._edges = collections.defaultdict(dict)

    def add(self, source, target, label=None):
        if source != target:
            self._edges[source].setdefault(target, label)

    def cycles(self):
        """The labels along one cycle of each strongly connected component."""
        for component in self._components():
            if len(component) > 1:
                members = set(component)
                starts = component[::max(1, len(component) // STARTS_TRIED)]
                yield min((self._shortest_cycle(start, members) for start in starts), key=len)

    def _successors(self, node):
        return self._edges.get(node, {})

    def _finishing_order(self):
        order, seen = [], set()
        stack = [(None, iter(self._edges))]
        while stack:
            for node in stack[-1][1]:
                if node not in seen:
                    seen.add(node)
                    stack.append((node, iter(self._successors(node))))
                    break
            else:
                order.append(stack.pop()[0])
        return order[:-1]

    def _components(self):
        """Kosaraju's method."""
        predecessors = collections.defaultdict(list)
        for source, targets in self._edges.items():
            for target in targets:
                predecessors[target].append(source)
        placed = set()
        for root in reversed(self._finishing_order()):
            if root in placed:
                continue
            placed.add(root)
            component = [root]
            for node in component:
                fresh = [each for each in predecessors[node] if each not in placed]
                placed.update(fresh)
                component += fresh
            yield component

    def _shortest_cycle(self, start, members):
        came_by = {}
        queue = collections.deque([start])
        while start not in came_by:
            node = queue.popleft()
            for target, label in self._successors(node).items():
                if target in members and target not in came_by:
                    came_by[target] = (node, label)
                    queue.append(target)
        labels, node = [], start
        while not labels or node != start:
            node, label = came_by[node]
            labels.append(label)
        return labels[::-1]
