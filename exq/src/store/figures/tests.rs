//! The figures of classes.

use std::time::Duration;

use super::{Grain, Harvest, Runs};
use crate::store::Beat;
use crate::store::tests::support::*;

on_both_stores![the_harvests_of_all_owners_add_up_and_a_repeat_adds_nothing];

fn runs(millis: &[u64]) -> Runs {
    let mut runs = Runs::default();
    for &millis in millis {
        let took = Duration::from_millis(millis);
        runs.add(took, (millis > 500).then_some(took * 2), millis == 125);
    }
    Runs { good_seconds: 0.0, ..runs }
}

async fn the_harvests_of_all_owners_add_up_and_a_repeat_adds_nothing(store: Subject) {
    let began = store.now().await;
    for (id, number, millis) in [
        ("a", 1, &[250, 500][..]),
        ("a", 1, &[250, 500]),
        ("b", 1, &[125, 4000]),
        ("a", 2, &[0, 90_000]),
        ("a", 1, &[250, 500]),
    ] {
        let classes = vec![("Mail \"é\"", runs(millis)), ("Other", runs(&[250]))];
        store.join(&owner(id)).await.unwrap();
        let beat = Beat { figures: Harvest { number, classes }, ..Beat::default() };
        store.beat(&owner(id), &beat).await.unwrap();
    }
    for grain in Grain::ALL {
        let mut starts = vec![grain.start(began), grain.start(store.now().await)];
        starts.dedup();
        let sum = async |class: Option<&str>| {
            let periods = store.figures(&starts, grain, class.map(str::to_owned)).await.unwrap();
            let mut sum = Runs::default();
            periods.iter().flatten().for_each(|(_, runs)| sum.merge(runs));
            sum
        };
        assert_eq!(sum(Some("Mail \"é\"")).await, runs(&[250, 500, 125, 4000, 0, 90_000]));
        assert_eq!((sum(None).await.count, sum(Some("None")).await.count), (9, 0));
    }
}
