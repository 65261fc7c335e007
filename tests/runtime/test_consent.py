from datetime import timedelta

from erisk_edge import Message, Monitor, StoreClient

from .conftest import build_alerting_bundle, read_all_files


def test_a_withdrawn_subject_starts_no_record_until_they_consent_again(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("ana", "hola")
        assert (monitor.withdraw("ana"), monitor.withdraw("ana"), monitor.withdraw("eva")) == (True, False, False)
        monitor.forget("ana")
        skipped, read, unknown = monitor.observe_many(Message(name, "hola", 1) for name in ("ana", "bea", "eva"))
        assert (skipped.skipped, read.skipped, unknown.skipped) == ("withdrawn", None, "withdrawn")
        assert (skipped.messages_seen, skipped.alerts, set(skipped.risks.values())) == (0, [], {0})
        assert [item.subject for item in [*monitor.export(), *monitor.alerts(), *monitor.find_subjects("")]] == [
            "bea"
        ] * 3
        monitor.grant_consent("ana", "v2")
        assert monitor.observe("ana", "hola", 1).messages_seen == 1
        assert (next(monitor.export("ana")).consent.terms, monitor.get_consent("eva").status) == ("v2", "withdrawn")


def test_consent_can_be_required_by_the_monitor_or_by_a_call(model, durable):
    with Monitor(model, durable) as permissive, Monitor(model, durable, require_consent=True) as strict:
        permissive.observe("earlier", "hola")
        permissive.grant_consent("ana")
        messages = [Message(name, "hola") for name in ("earlier", "ana", "new")]
        for assessments in (strict.observe_many(messages), permissive.observe_many(messages, require_consent=True)):
            assert [item.skipped for item in assessments] == ["no_consent", None, "no_consent"]
        assert {item.subject: item.assessment.messages_seen for item in strict.export()} == {"earlier": 1, "ana": 2}
        assert strict.scratch().observe("new", "hola").messages_seen == 1


def test_consent_outlasts_expiry(model):
    monitor = Monitor(build_alerting_bundle(model), require_consent=True)
    monitor.grant_consent("ana")
    monitor.observe("ana", "hola")
    assert monitor.expire(timedelta(microseconds=1)) == 1
    assert monitor.observe("ana", "hola").messages_seen == 1


def test_a_withdrawal_leaves_no_id_name_or_url_in_the_files(always_alerting_bundle, tmp_path):
    message = Message("<member>", "hola", display_name="<name>", url="https://chat.example/secret")
    traces = [b"<member>", b"<name>", b"chat.example"]
    with Monitor(always_alerting_bundle, tmp_path / "state.db") as monitor:
        monitor.grant_consent("<member>")
        monitor.observe_many([message])
        assert [trace for trace in traces if trace in read_all_files(tmp_path)] == traces
        with StoreClient(tmp_path / "state.db") as client:
            client.withdraw("<member>")
        assert monitor.observe_many([message])[0].skipped == "withdrawn"
        assert [trace for trace in traces if trace in read_all_files(tmp_path)] == []
