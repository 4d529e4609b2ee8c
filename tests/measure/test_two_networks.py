"""Two networks' answers, where their classes, class order or preprocessing differ. A test sets both sides' outputs."""

from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

from tests.samples import HeldSamples
from workbench.data.images import ImageInput
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.measure.detectors import Decoder
from workbench.measure.judges import BoxJudge, ClassJudge, Judge, PixelJudge
from workbench.measure.judging import Judging
from workbench.measure.two_networks.answers import Side, compare_answers
from workbench.measure.two_networks.class_matching import Classes, match_classes
from workbench_resources.bundle.boxes import Layout
from workbench_resources.bundle.pictures import PictureInput

TRUTH = np.arange(60) % 3


class WidePictures(HeldSamples):
    has_pictures = True

    def stored_picture(self, index):
        return nullcontext(Image.new("RGB", (200, 100)))


def side(judge, outputs, count=0, names=(), labels=None, resize=None):
    samples = (WidePictures if resize else HeldSamples)({"x": np.zeros(len(outputs))})
    samples.labels = labels
    image = resize and ImageInput("x", 3, PictureInput(dict(Preprocessing(resize=resize)), "float32", 3, True, 20, 20))
    return Side(
        "a net", samples, judge, Classes(count, dict(enumerate(names))), image, outputs[0], lambda: iter(outputs)
    )


def classifier(answers, count=3, **known):
    return side(ClassJudge("y"), [{"y": np.eye(count)[[each]]} for each in answers], count, **known)


def compared(other, project):
    return compare_answers(other, project, Reporter())


def test_classes_are_matched_by_name_whatever_their_order_and_spelling():
    other = classifier(np.array([3, 0, 1])[TRUTH], 4, names=["Dog", "red_fox, Vulpes", "bird", "cat"])
    answers = TRUTH.copy()
    answers[4] = 0
    found = compared(other, classifier(answers, names=["cat", "dog", "red fox"])).answers
    assert (found.changed_count, found.agreement) == (1, pytest.approx(100 * 59 / 60))
    assert found.detail.confusion.by_pair == {(0, 0): 20, (1, 0): 1, (1, 1): 19, (2, 2): 20}
    assert "3 classes in common" in found.notes[0]


def test_the_same_number_is_no_agreement_between_different_classes():
    found = compared(classifier(TRUTH, names=["a", "b", "c"]), classifier(TRUTH, names=["x", "y", "z"], labels=TRUTH))
    assert (found.answers.agreement, found.answers.changed_count, found.top1) == (None, 60, (None, 100))


def test_two_classes_of_one_name_stay_apart():
    cranes = Classes(3, dict(enumerate(["crane", "hen", "crane"])))
    assert match_classes(cranes, cranes).pairs == {0: 0, 1: 1, 2: 2}
    assert match_classes(cranes, Classes(2, {0: "hen", 1: "crane"})).pairs == {1: 0}


def test_labels_match_classes_that_have_no_names_and_give_each_its_top1():
    order, worse = np.array([2, 0, 1]), TRUTH.copy()
    worse[:12] = (worse[:12] + 1) % 3
    found = compared(classifier(order[worse], labels=order[TRUTH]), classifier(TRUTH, labels=TRUTH))
    assert (found.top1, found.answers.agreement) == ((80, 100), 80)
    assert (found.answers.only_other_right, found.answers.only_project_right) == (0, 12)
    assert found.answers.p_value == pytest.approx(2 * 0.5**12)


@pytest.mark.parametrize(("order", "agreement"), [([0, 1, 2], 100), ([0, 2, 1], None), ([1, 2, 0], None)])
def test_with_no_names_and_no_labels_the_answers_have_to_bear_the_order_out(order, agreement):
    found = compared(classifier(np.array(order)[TRUTH]), classifier(TRUTH)).answers
    assert found.agreement == agreement
    assert ("same order" in " ".join(found.notes)) == (agreement is None)


def test_masks_are_compared_where_both_networks_see_the_picture():
    def segmenter(column, resize, names):
        mask = np.tile((np.arange(20) >= column) == (names[1] == "road"), (1, 20, 1)).astype(int)
        return side(PixelJudge("y", mask, is_presumed=False), [{"y": mask}], 2, names, resize=resize)

    # The road begins at 120 of 200 pixels. The crop shows those from 50 to 150.
    whole = segmenter(12, "stretch", ["sky", "road"])
    assert compared(segmenter(14, "crop", ["road", "sky"]), whole).answers.agreement == 100
    assert compared(segmenter(12, "crop", ["road", "sky"]), whole).answers.agreement == 90


def test_boxes_are_compared_in_the_picture():
    def detector(boxes, resize):
        outputs = {"b": np.array([boxes], float), "s": np.ones((1, len(boxes))), "c": np.zeros((1, len(boxes)), int)}
        judge = BoxJudge(Decoder(Layout("listed", "b", "s", "c", "corners")), Judging(), None)
        return side(judge, [outputs], resize=resize)

    # One thing lies from 80, 20 to 120, 60. Another is beyond the crop, and the last is seen by one network alone.
    whole = detector([(8, 4, 12, 12), (0, 0, 4, 8), (12, 14, 14, 18)], "stretch")
    found = compared(whole, detector([(6, 4, 14, 12)], "crop")).answers
    assert (found.agreement, found.detail.marks[0].kept_boxes) == (50, ((0.4, 0.2, 0.6, 0.6),))
    assert found.changed_samples[0].lost_boxes == ((0.6, 0.7, 0.7, 0.9),)


def test_values_are_matched_by_name_or_by_a_shape_that_leaves_no_doubt():
    other = side(Judge(), [{"value": np.zeros((1, 1)), "act": np.array([[1.0, at]])} for at in range(5)])
    project = side(Judge(), [{"action": np.array([1.0, at + (at == 3)])} for at in range(5)])
    found = compared(other, project).answers
    assert (found.changed_count, found.outputs[0].largest) == (1, 1)
    assert found.detail.values.worst[0].change == "action[1]: 3 → 4" and "'value'" in found.notes[0]
    assert compared(other, side(Judge(), [{"y": np.zeros((1, 7))}] * 5)).answers.answers is None
