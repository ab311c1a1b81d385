"""The one source of chance in a round."""
import random


class Dice(random.Random):
    def pick(self, *choices):
        """One of the choices, called if it is a function."""
        choice = self.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random() < probability

    def maybe(self, text, probability=0.5):
        return self.pick(text) if self.chance(probability) else ""

    def some(self, count, *choices):
        """A list in SQL of different choices."""
        return ", ".join(self.pick(choice) for choice in self.sample(choices, count))
