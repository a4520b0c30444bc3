"""The comparison itself can fail."""

from conformance.compare import disagreements


def test_a_changed_missing_or_null_field_is_reported():
    kafka = [("Fetch", {"topics": [{"error_code": 0, "records": []}], "session_id": 0})]
    ours = [("Fetch", {"topics": [{"error_code": 3, "records": None}]})]
    assert list(disagreements("case", kafka, ours)) == [
        "answer 1, Fetch/topics/0/error_code: Kafka 0, here 3",
        "answer 1, Fetch/topics/0/records: Kafka [], here None",
        "answer 1, Fetch/session_id: Kafka 0, here '<absent>'",
    ]


def test_an_intended_difference_excuses_only_its_own_field():
    kafka = [("ApiVersions", {"error_code": 0, "api_keys": {"71": {}}})]
    ours = [("ApiVersions", {"error_code": 42, "api_keys": {}})]
    assert list(disagreements("case", kafka, ours)) == ["answer 1, ApiVersions/error_code: Kafka 0, here 42"]


def test_an_intended_difference_excuses_only_its_own_case_and_values():
    def compare(case, ours):
        return list(disagreements(case, *([("Produce", {"t": {"error_code": code}})] for code in (-1, ours))))

    assert not compare("test_what_kafka_cannot_parse", 87)
    assert compare("test_what_kafka_cannot_parse", 0)
    assert compare("test_another", 87)
