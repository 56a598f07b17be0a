import alphatune
from examples import diabetes, heart
from tests.markets import SHARED, needs_shared_data


@needs_shared_data
def test_the_four_hospitals_files_run_as_they_are_to_a_mean_site_accuracy_of_078(tmp_path):
    assert heart.main(SHARED / "heart_disease", tmp_path)["delivered"] >= 0.78
    assert sum(sum(rows.values()) for rows in alphatune.load(tmp_path / "seed-0").rows.values()) == 920


def test_the_regression_beats_predicting_the_mean_at_every_member(tmp_path):
    assert min(diabetes.main(tmp_path).values()) > 0
