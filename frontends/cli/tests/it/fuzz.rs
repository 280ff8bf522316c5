//! The fuzz targets on their seeds, so that they keep working between runs of the fuzzer.

#[test]
fn each_target_passes_its_seeds() {
    for target in mcode_fuzz::TARGETS {
        let seeds = target.seeds().unwrap();
        assert!(!seeds.is_empty(), "{} has no seeds", target.name);
        seeds.iter().for_each(|seed| (target.check)(seed));
    }
}
