def test_same_piece(rukh_model, rukh_sampling, rukh_record):
    """Does the model move the piece that the player moved?"""
    items = [
        answer.judged(lambda target: target[:2] == answer.said[:2])  # noqa: B023
        for answer in rukh_model.answers(rukh_sampling)
    ]
    rukh_record("same_piece", items)
