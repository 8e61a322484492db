//! A sitemap: it reads the same gzipped, and never expands to more than it holds.

use seawall::fill::{compress, gunzip};
use seawall::key::Coding;
use seawall::warm::Sitemap;

use crate::input::texts;

pub fn check(input: &[u8]) {
    let parsed = Sitemap::parse(input).ok();
    assert!(gunzip(input, 100).is_none_or(|unpacked| unpacked.len() <= 100));
    let Some(sitemap) = parsed.as_ref().filter(|_| str::from_utf8(input).is_ok()) else { return };
    if input.starts_with(b"<") {
        assert!(sitemap.pages.iter().chain(&sitemap.sitemaps).map(String::len).sum::<usize>() < input.len());
    }
    assert_eq!(Sitemap::parse(&compress(input, Coding::Gzip).unwrap()).ok(), parsed);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = texts(&[
        "<?xml version='1.0'?><urlset xmlns='urn:a'><url><loc> http://shop.test/?a&amp;b&#47; </loc></url></urlset>",
        "<sitemapindex><!-- all --><sitemap><loc><![CDATA[/more.xml]]></loc></sitemap></sitemapindex>",
        "<!DOCTYPE urlset [<!ENTITY a 'aaaa'>]><urlset><url><loc>&a;&a;</loc></url></urlset>",
        "http://shop.test/a\n/b\n",
    ]);
    seeds.push(compress(&seeds[0], Coding::Gzip).unwrap());
    seeds
}
