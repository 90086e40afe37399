//! Compiles the Rust snippets of the manual, as doc tests. A page that has any needs an entry here.

#[cfg(doctest)]
#[doc = include_str!("../../docs/api.md")]
mod api {}

#[cfg(all(doctest, feature = "web"))]
#[doc = include_str!("../../docs/dashboard.md")]
mod dashboard {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/batches.md")]
mod batches {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cron.md")]
mod cron {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/exq.md")]
mod from_exq {}

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
mod recipes {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/jobs.md")]
mod jobs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/limits.md")]
mod limits {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tenants.md")]
mod tenants {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/steps.md")]
mod steps {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/settings.md")]
mod settings {}

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../../docs/outbox.md")]
mod outbox {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/peers.md")]
mod peers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/redis.md")]
mod redis {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sidekiq.md")]
mod sidekiq {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/production.md")]
mod production {}

#[cfg(all(doctest, feature = "telemetry"))]
#[doc = include_str!("../../docs/telemetry.md")]
mod telemetry {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/workers.md")]
mod workers {}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_readme_shows_the_quickstart() {
        let (_about, program) =
            include_str!("../../examples/quickstart.rs").split_once("\n\n").unwrap();
        assert!(include_str!("../../README.md").contains(program));
    }

    #[test]
    fn every_page_with_rust_in_it_is_compiled() {
        let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
        let missing: Vec<_> = pages
            .map(|page| page.unwrap().path())
            .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
            .filter(|page| fs::read_to_string(page).unwrap().contains("```rust"))
            .map(|page| page.file_name().unwrap().to_string_lossy().into_owned())
            .filter(|name| !include_str!("docs.rs").contains(&format!("/docs/{name}\")]")))
            .collect();
        assert!(missing.is_empty(), "add these pages to tests/src/docs.rs: {missing:?}");
    }
}
