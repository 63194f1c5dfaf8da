//! A span for each tool call, sent over OTLP/HTTP when the standard variables ask for it.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer as _, TracerProvider as _};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};

use super::bounded;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Keeps the exporter running. Dropping it sends the spans still queued.
#[must_use]
pub struct Traces(Option<SdkTracerProvider>);

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|p| p.shutdown_with_timeout(FLUSH_TIMEOUT)) {
            tracing::warn!("the last traces were not sent: {error}");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Starts the exporter if an OTLP endpoint is set. A bad setting is logged and turns tracing off.
pub fn init() -> Traces {
    let otlp = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is = |name, value| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    if otlp("ENDPOINT").is_none()
        || is("OTEL_SDK_DISABLED", "true")
        || is("OTEL_TRACES_EXPORTER", "none")
        || TRACER.get().is_some()
    {
        return Traces(None);
    }
    if let Some(protocol) = otlp("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        tracing::warn!("traces are sent as http/protobuf, not as {protocol:?}");
    }
    let exporter = match opentelemetry_otlp::SpanExporter::builder().with_http().build() {
        Ok(exporter) => exporter,
        Err(error) => {
            tracing::warn!("tracing is off: {error}");
            return Traces(None);
        }
    };

    let mut resource = Resource::builder();
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    if !named {
        resource = resource.with_service_name("witgate");
    }
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build();
    TRACER.get_or_init(|| provider.tracer("witgate"));
    Traces(Some(provider))
}

/// One tool call, from its arrival until this is dropped.
pub struct CallSpan(Option<Box<Span>>);

impl CallSpan {
    /// Starts a span under the client's `traceparent`, or a new trace if that is absent or invalid.
    pub fn start(parent: Option<&str>, server: &str, tool: &str) -> Self {
        let Some(tracer) = TRACER.get() else { return Self(None) };
        let headers: HashMap<_, _> = parent
            .map(|parent| ("traceparent".to_owned(), parent.to_owned()))
            .into_iter()
            .collect();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        let tool = bounded(tool);
        let span = tracer
            .span_builder(format!("tools/call {tool}"))
            .with_kind(SpanKind::Server)
            .with_attributes([
                KeyValue::new("mcp.method.name", "tools/call"),
                KeyValue::new("gen_ai.tool.name", tool.to_owned()),
                KeyValue::new("witgate.server", server.to_owned()),
            ])
            .start_with_context(tracer, &context);
        Self(Some(Box::new(span)))
    }

    /// The `traceparent` that makes the upstream's span a child of this one, if tracing is on.
    pub fn traceparent(&self) -> Option<String> {
        let context = self.0.as_ref()?.span_context();
        let sampled = u8::from(context.is_sampled());
        Some(format!("00-{}-{}-{sampled:02x}", context.trace_id(), context.span_id()))
    }

    /// Records the decision. A denial is the gateway working, so it is not an error.
    pub fn verdict(&mut self, verdict: &'static str, rule: Option<&str>) {
        let Some(span) = &mut self.0 else { return };
        span.set_attribute(KeyValue::new("witgate.verdict", verdict));
        if let Some(rule) = rule {
            span.set_attribute(KeyValue::new("witgate.rule", bounded(rule).to_owned()));
        }
    }

    /// Marks the call as failed.
    pub fn failed(&mut self, cause: &'static str) {
        if let Some(span) = &mut self.0 {
            span.set_status(Status::error(cause));
        }
    }
}
