//! Reads a sitemap or a sitemap index, as XML or text, gzipped or not.

use std::path::Path;

use anyhow::ensure;
use roxmltree::{Document, Node, ParsingOptions};

use super::urls::read_urls;
use crate::guard::list;

#[derive(Debug, Default, PartialEq)]
pub struct Sitemap {
    pub pages: Vec<String>,
    pub sitemaps: Vec<String>,
}

impl Sitemap {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        Self::parse(&list::read_file(file, LARGEST_SITEMAP)?)
    }

    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let bytes = list::unpack(bytes, LARGEST_SITEMAP)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let text = text.trim_start();
        if !text.starts_with('<') {
            return Ok(Self { pages: read_urls(&bytes)?, sitemaps: Vec::new() });
        }
        let options = ParsingOptions { nodes_limit: MOST_NODES, ..ParsingOptions::default() };
        let document = Document::parse_with_options(text, options);
        ensure!(
            !matches!(document, Err(roxmltree::Error::DtdDetected)),
            "this has a DOCTYPE: it is a page, not a sitemap"
        );
        let document = document?;
        let root = document.root_element();
        ensure!(is(root, "urlset") || is(root, "sitemapindex"), "this is neither a <urlset> nor a <sitemapindex>");
        Ok(Self { pages: locations(root, "url"), sitemaps: locations(root, "sitemap") })
    }
}

fn locations(root: Node<'_, '_>, kind: &str) -> Vec<String> {
    let locations = root.children().filter(|node| is(*node, kind)).flat_map(|node| node.children());
    locations.filter(|node| is(*node, "loc")).filter_map(|node| Some(node.text()?.trim().to_owned())).collect()
}

fn is(node: Node<'_, '_>, name: &str) -> bool {
    node.tag_name().name() == name
}

/// As fetched and as unpacked. The sitemap protocol allows 50 MiB.
pub const LARGEST_SITEMAP: usize = 64 << 20;
const MOST_NODES: u32 = 4_000_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_read_but_not_their_images() {
        let xml = "\u{feff}\n<?xml version='1.0'?>
            <urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9' xmlns:i='urn:images'>
              <url><loc> http://shop.test/?a=1&amp;b=2 </loc><i:image><i:loc>/a.png</i:loc></i:image></url>
              <url><loc><![CDATA[http://shop.test/b]]></loc></url>
            </urlset>";
        assert_eq!(Sitemap::parse(xml.as_bytes()).unwrap().pages, ["http://shop.test/?a=1&b=2", "http://shop.test/b"]);
    }

    #[test]
    fn what_is_not_a_sitemap_is_refused() {
        let nested = format!("<urlset>{}", "<url>".repeat(500_000));
        for text in ["<!DOCTYPE html><html></html>", "<html></html>", "<urlset><url>", "Not found", &nested] {
            assert!(Sitemap::parse(text.as_bytes()).is_err());
        }
    }
}
