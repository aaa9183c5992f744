//! A workload's kept requests and an object's outlook have rows of their own, which follow what they belong to.

use crate::story::*;
use crate::world::World;

const KEPT: &str =
    "SELECT coalesce(key, 'of no workload') FROM requests LEFT JOIN workloads ON workloads.id = requests.id / 4
                    ORDER BY 1";
const OUTLOOKS: &str = "SELECT workload || ' ' || key FROM outlooks ORDER BY 1";

#[test]
fn a_request_is_kept_until_its_fault_is_mended_or_its_workload_is_pruned() {
    let (world, mut story) = (World::new(), Story::new());
    let [mended, deleted, _] = ["mended", "deleted", "stays"].map(|name| story.create(pod(name, BAD)));
    let kept_after = |story: &mut Story| {
        world.replay(&story.take(), &[pinned()], "--state state");
        world.select("state", KEPT)
    };
    assert_eq!(kept_after(&mut story), ["shop/Pod///deleted", "shop/Pod///mended", "shop/Pod///stays"]);
    story.update(with(mended, "/spec/containers/0/image", GOOD));
    story.delete(&deleted);
    assert_eq!(kept_after(&mut story), ["shop/Pod///deleted", "shop/Pod///stays"]);
    story.wait_hours(24 * 36);
    story.create(pod("late", GOOD));
    assert_eq!(kept_after(&mut story), ["shop/Pod///stays"]);
}

#[test]
fn an_outlook_follows_its_object_to_another_workload_and_ends_with_it() {
    let (world, mut story) = (World::new(), Story::new());
    let bare = story.create(pod("web", BAD));
    let outlooks_after = |story: &mut Story| {
        world.replay(&story.take(), &[pinned()], "--state state");
        world.select("state", OUTLOOKS)
    };
    assert_eq!(outlooks_after(&mut story), ["shop/Pod///web shop/Pod///web"]);
    let operator =
        serde_json::json!({"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "big", "uid": "1"}});
    let adopted = story.update(owned_by(bare, &operator));
    assert_eq!(outlooks_after(&mut story), ["shop/Cache/example.com//big shop/Pod///web"]);
    story.delete(&adopted);
    assert!(outlooks_after(&mut story).is_empty());
}
