//! The kit fails broken stores, and says which promise they break and how.

use runnev_core::testing::kit;

use crate::kit_flawed::{Flaw, Flawed};

/// So each failure below is the work of its flaw.
mod without_a_flaw {
    use super::{Flaw, Flawed};

    runnev_core::store_tests!(factory: Flawed::new(Flaw::None), groups: [watch, outbox]);
}

mod with_a_driver_that_resends {
    use super::{Flaw, Flawed};

    runnev_core::store_tests!(factory: Flawed::new(Flaw::CannotProveAConflict));
}

/// No test passes by doing nothing.
mod when_the_store_is_down {
    use super::{Flaw, Flawed};

    runnev_core::store_tests! {
        #[should_panic(expected = "broken promise")]
        factory: Flawed::new(Flaw::IsDown),
        groups: [watch, outbox],
    }
}

fn assert_fails(test: impl FnOnce() + std::panic::UnwindSafe, parts: [&str; 2]) {
    let panic = std::panic::catch_unwind(test).expect_err("the kit passed a broken store");
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

macro_rules! bites {
    ($($test:ident: $flaw:ident breaks $module:ident::$promise:ident, $detail:literal;)*) => {$(
        #[test]
        fn $test() {
            let promise = stringify!($promise);
            let make = async || Ok(Flawed::new(Flaw::$flaw));
            let heading = format!("broken promise: {}\n", promise.replace('_', " "));
            assert_fails(|| kit::run(promise, make, kit::$module::$promise), [&heading, $detail]);
        }
    )*};
}

bites! {
    no_version_check: IgnoresVersions
        breaks commits::a_change_applies_only_at_its_expected_version, "should be a conflict";
    float_versions: ComparesVersionsAsFloats
        breaks values::a_version_may_be_any_i64, "should be a conflict";
    check_then_write: ChecksAndLaterWrites
        breaks races::of_racing_changes_at_most_one_is_applied, "was answered Applied";
    shared_fate: StopsAtAConflict
        breaks commits::each_change_of_a_commit_has_its_own_outcome, "sound change 1";
    half_seen: WritesTheStateFirst
        breaks races::a_change_is_seen_whole_or_not_at_all, "part of the change";
    half_stored: WritesTheStateFirst
        breaks races::a_dropped_commit_is_whole_or_nothing, "nothing in place of record 1";
    state_before_records: ReadsTheStateFirst
        breaks races::a_trim_never_passes_for_an_empty_range, "left out all below";
    stale_cache: CachesStates
        breaks races::no_answer_is_older_than_an_answered_commit, "has another state";
    not_durable: ForgetsWhenClosed
        breaks commits::commits_outlast_reopening, "has another state";
    text_column: KeepsEventsAsText
        breaks values::records_come_back_byte_for_byte, "other events";
    narrow_sequences: CutsSequencesTo32Bits
        breaks values::sequences_may_be_sparse_up_to_the_highest, "in place of record 4294967297";
    false_limits: OverstatesItsLimits
        breaks values::a_change_as_large_as_the_limits_is_stored, "too many variables";
    capped_states: AnswersOnly1000States
        breaks commits::thousands_of_states_come_back_in_order, "`kit/s1000` got another state";
    no_budget: IgnoresTheByteBudget
        breaks reads::reads_keep_to_their_limit_and_byte_budget, "past its byte budget";
    no_trim: NeverTrims
        breaks reads::a_trim_frees_only_what_is_at_or_below_the_floor, "in place of nothing";
    endless_trim: TrimsForEver
        breaks commits::a_missing_stream_has_nothing, "passed its deadline";
    lost_key: TrimsRetakenKeys
        breaks keys::a_retaken_key_outlasts_the_trim_of_its_first_record, "key `k1`";
    folded_case: IgnoresCase
        breaks names::names_are_compared_byte_for_byte, "`kit/A` was answered Conflict";
    one_project: IgnoresProjects
        breaks names::one_name_in_two_projects_is_two_streams, "was answered Conflict";
    ambiguous_join: JoinsWithAColon
        breaks names::projects_names_and_keys_never_run_together, "`p1/s:t` was answered Conflict";
    collation: ListsByLocale
        breaks indexes::lists_run_in_byte_order_of_name, "other names";
    wildcards: ListsWithLike
        breaks indexes::no_character_of_a_prefix_is_special, "prefix: \"a%\"";
    due_backwards: GivesTheLatestDueFirst
        breaks indexes::due_streams_come_earliest_first, "`due` is wrong";
    silent_watch: HintsOnlyOnce
        breaks watch::commits_of_other_handles_are_hinted, "no hint followed";
    unchecked_receipt: IgnoresGoneReceipts
        breaks outbox::a_change_with_a_gone_receipt_is_a_conflict, "should be a conflict";
    published_twice: IgnoresGoneReceipts
        breaks outbox::of_racing_receipts_at_most_one_is_honoured, "not published exactly once";
    lost_rejection: DeletesRejectedRows
        breaks outbox::a_rejected_row_is_kept_and_counts_as_gone, "another reason";
    reused_id: ReusesOutboxIds
        breaks outbox::outbox_ids_are_never_used_again, "row 1 came after row 1";
}

#[test]
fn a_missing_server_fails_and_blames_no_promise() {
    let make = async || Err::<Flawed, _>("no server".into());
    let test = || kit::run("any", make, kit::commits::a_missing_stream_has_nothing);
    assert_fails(test, ["could not be opened", "no server"]);
}
