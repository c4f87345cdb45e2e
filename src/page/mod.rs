//! An HTML page that holds its data and draws it, with the style and the charts that all reports share.

/// Text that `script` finds by its id.
pub(crate) struct PageData<'a> {
    pub id: &'static str,
    pub media_type: &'static str,
    /// JSON, or lines of it.
    pub json: &'a str,
}

pub(crate) fn html(body: &str, data: &[PageData<'_>], script: &str) -> String {
    // A `<` in a name could end the element that the JSON stands in.
    let element = |PageData { id, media_type, json }: &PageData<'_>| {
        format!("<script id=\"{id}\" type=\"{media_type}\">{}</script>\n", json.replace('<', "\\u003c"))
    };
    let (head, charts) = (include_str!("head.html"), include_str!("charts.js"));
    format!(
        "{head}{body}{}<script>\n{charts}\n{script}</script>\n",
        data.iter().map(element).collect::<String>()
    )
}
