//! Any text is a net or a mistake, and a net's canonical text is read back as the same net.

use crate::net::Graph;

pub fn fuzz(input: &[u8]) {
    let Ok(Ok(whole)) = str::from_utf8(input).map(|text| Graph::parse(text, "net")) else { return };
    whole.warnings();
    whole.describe();
    let scoring = whole.for_targets(&[], None).map(|(graph, _)| graph);
    for graph in [whole.for_training(), scoring, Ok(whole.for_model()), Ok(whole)].into_iter().flatten() {
        let text = graph.text();
        let again = Graph::parse_stored(&text, "canonical").unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(again.text(), text);
        assert_eq!(again.spec(0), graph.spec(0));
        assert_eq!(format!("{:?}", again.schema()), format!("{:?}", graph.schema()));
    }
}
