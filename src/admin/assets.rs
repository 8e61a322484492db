//! The dashboard's files, built into the binary.

use http::{Response, StatusCode};

use super::reply::typed;
use crate::body::Body;

pub fn page(status: StatusCode) -> Response<Body> {
    typed(status, "text/html; charset=utf-8", include_str!("dashboard/index.html"))
}

pub fn asset(name: &str) -> Option<Response<Body>> {
    let (kind, text) = match name {
        "api.js" => (SCRIPT, include_str!("dashboard/api.js")),
        "charts.js" => (SCRIPT, include_str!("dashboard/charts.js")),
        "dom.js" => (SCRIPT, include_str!("dashboard/dom.js")),
        "format.js" => (SCRIPT, include_str!("dashboard/format.js")),
        "forms.js" => (SCRIPT, include_str!("dashboard/forms.js")),
        "main.js" => (SCRIPT, include_str!("dashboard/main.js")),
        "panels.js" => (SCRIPT, include_str!("dashboard/panels.js")),
        "samples.js" => (SCRIPT, include_str!("dashboard/samples.js")),
        "base.css" => (STYLE, include_str!("dashboard/base.css")),
        "panels.css" => (STYLE, include_str!("dashboard/panels.css")),
        "icon.svg" => ("image/svg+xml", include_str!("dashboard/icon.svg")),
        "uPlot.iife.min.js" => (SCRIPT, include_str!("dashboard/vendor/uPlot.iife.min.js")),
        "uPlot.min.css" => (STYLE, include_str!("dashboard/vendor/uPlot.min.css")),
        "uPlot.LICENSE" => ("text/plain; charset=utf-8", include_str!("dashboard/vendor/uPlot.LICENSE")),
        _ => return None,
    };
    Some(typed(StatusCode::OK, kind, text))
}

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
