"""The schedule must repeat from its seed, and never ask for a loss that is final."""

import itertools
import unittest

from chaos import schedule


def first_rounds(seed):
    opening, further = schedule.rounds(seed)
    return opening + list(itertools.islice(further, 200))


class Schedule(unittest.TestCase):
    def test_it_depends_on_the_seed_alone(self):
        self.assertEqual(first_rounds(1), first_rounds(1))
        self.assertNotEqual(first_rounds(1), first_rounds(2))

    def test_the_opening_has_each_kind_once(self):
        opening, _ = schedule.rounds(1)
        self.assertCountEqual([fault.kind for each in opening for fault in each], schedule.KINDS)

    def test_a_round_takes_data_from_one_node_at_most(self):
        for each in first_rounds(1):
            self.assertLessEqual(sum(fault.kind in schedule.LOSSY for fault in each), 1)
