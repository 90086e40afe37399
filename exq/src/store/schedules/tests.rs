//! Keeping schedules, and moving them on.

use super::*;
use crate::store::tests::support::*;
use crate::store::{Destination, Due, DueJobs, End, Look, PAGE_JOBS, Place, Ticks};

on_both_stores![
    a_schedule_keeps_its_tick_unless_its_timetable_changes,
    a_tick_happens_once_and_only_as_it_was_seen,
    due_ticks_come_a_page_at_a_time_and_take_their_turn,
];

fn past(second: u32) -> Timestamp {
    Timestamp::from_secs(1e9 + f64::from(second))
}

impl Subject {
    async fn only(&self) -> StoredSchedule {
        let [only] = self.stored_schedules("", 9).await.unwrap().try_into().unwrap();
        only
    }
}

async fn a_schedule_keeps_its_tick_unless_its_timetable_changes(store: Subject) {
    for (definition, given, kept) in [("daily\na", 1, 1), ("daily\nb", 2, 1), ("hourly\nb", 3, 3)] {
        store.put_schedule("s", definition, far(given)).await.unwrap();
        let StoredSchedule { definition: stored, next, .. } = store.only().await;
        assert_eq!((&*stored, next), (definition, far(kept)));
    }
    assert!(
        store.remove_schedule("s").await.unwrap() && !store.remove_schedule("s").await.unwrap()
    );
    assert_eq!(store.stored_schedules("", 9).await.unwrap(), []);
}

async fn a_tick_happens_once_and_only_as_it_was_seen(store: Subject) {
    store.put_schedule("s", "daily\na", past(0)).await.unwrap();
    let tick = |seen, next| Tick { seen, next, fire: Some((past(0), job("x"))) };
    let stale = tick(store.only().await, far(0));
    store.put_schedule("s", "daily\nb", past(0)).await.unwrap();
    let fresh = tick(store.only().await, far(0));
    let fired = Ticked::Fired(Stored::New("x".into()));
    let answers = store.tick(vec![stale, fresh.clone(), fresh]).await.unwrap();
    assert_eq!(answers, [Ticked::Overtaken, fired, Ticked::Overtaken]);

    let skip = Tick { fire: None, ..tick(store.only().await, far(1)) };
    assert_eq!(store.tick(vec![skip]).await.unwrap(), [Ticked::Skipped]);
    let last = store.only().await;
    assert_eq!((last.next, last.fired), (far(1), Some(past(0))));
    store.remove_schedule("s").await.unwrap();
    assert_eq!(store.tick(vec![tick(last, far(2))]).await.unwrap(), [Ticked::Overtaken]);
    assert_eq!(store.jobs(&queue("q")).await, ["x"]);
}

async fn due_ticks_come_a_page_at_a_time_and_take_their_turn(store: Subject) {
    let names = numbered(PAGE_JOBS as u32 + 1);
    for (name, second) in names.iter().zip(0..) {
        store.put_schedule(name, "daily\na", past(second)).await.unwrap();
    }
    assert_eq!(store.stored_schedules(&names[499], 9).await.unwrap().len(), 2);
    store.put(timed("job", Due::In(HOUR))).await;
    store.move_first(&Place::Scheduled, Destination::Retry(Duration::ZERO)).await;

    let look = async |ticks| store.due(&Look { ticks, ..Look::new("s", HOUR) }).await.unwrap();
    assert!(matches!(look(Ticks::Last).await, DueJobs::Page(Place::Retry, _)));
    let DueJobs::Ticks(_, page) = look(Ticks::First).await else { panic!("no tick is due") };
    assert_eq!(page, store.stored_schedules("", PAGE_JOBS).await.unwrap());
    store.move_first(&Place::Retry, to_queue("q", End::Back)).await;
    assert_eq!(look(Ticks::Ignored).await, DueJobs::Wait(HOUR));
}
