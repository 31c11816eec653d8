"""A model can write code without one choice, so code beside a watermark may be the model's too."""

from essays import GPT2, KEY, PLAIN, marked

import wmprop

CODE = "\n".join(f"    grid[{row}][i] = (grid[{row + 7}][j] * {row * 13}) % size;" for row in range(40))


def test_code_beside_a_watermark_raises_the_upper_bounds_and_prose_does_not():
    for rest, is_code in ((CODE, True), (PLAIN, False)):
        estimator, text = wmprop.TextEstimator(GPT2, key=KEY), f"{marked()}\n{rest}"
        result, share = estimator.estimate(text), len(marked()) / len(text)
        estimator.estimate(f"{marked(seed=1)}\n{rest}")
        assert abs(result.passage_share - share) < 0.05
        highs = result.passage_interval[1], result.interval[1], estimator.whole().passage_interval[1]
        assert [high > 0.97 for high in highs] == [is_code] * 3
