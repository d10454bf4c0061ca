"""Runs the docstrings' examples that need a cluster, and which doctest therefore skips."""

import doctest


def run_skipped_examples(documented, **names):
    parser = doctest.DocTestParser()
    test = parser.get_doctest(documented.__doc__.replace("# doctest: +SKIP", ""), names, documented.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted
    assert not failed
