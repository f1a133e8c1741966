from benchmarks.faults import FAULTS, KILL_FAULTS, run_simulation


def test_random_faults_cause_no_lost_spurious_or_duplicate_alerts(tmp_path):
    simulation = run_simulation(tmp_path, check_count=30, kill_count=3, seed=1, claim_duration=0.3)
    assert not any(simulation.violations.values()), simulation.violations
    assert all(simulation.counts[fault] for fault in (*FAULTS, *KILL_FAULTS[::2]))
    assert len(simulation.receiver.event_ids) > 15 and simulation.receiver.duplicate_count
