use quoll_wire::batch::{self, Builder, Compression};

#[test]
fn every_codec_gives_back_what_was_built() {
    for compression in Compression::ALL {
        let mut builder = Builder::new(compression);
        (0..3000).for_each(|n| builder.push(n, None, Some(&[n as u8; 100])));
        let batch = builder.finish(None);
        assert!(batch::is_intact(&batch));
        assert_eq!(batch::first_at_or_after(&batch, 2999, 0), Ok(Some((2999, 2999))));
    }
}
