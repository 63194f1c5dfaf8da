//! Cedar, with each tool as an action and its arguments as the context.

use anyhow::{Context as _, Result, ensure};
use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityId, EntityTypeName, EntityUid, PolicySet,
    Request,
};
use serde_json::json;

use crate::TOOLS;
use crate::rounds::{Case, cap};

pub struct Cedar {
    policies: PolicySet,
    entities: Entities,
    authorizer: Authorizer,
    agent: EntityUid,
    action: EntityTypeName,
    tool: EntityTypeName,
}

impl Cedar {
    pub fn rules() -> Result<Self> {
        let permit = |tool| {
            format!(
                r#"permit (principal, action == Action::"tool_{tool}", resource)
                when {{ ["usd", "eur"].contains(context.currency) && context.amount <= {} }};"#,
                cap(tool)
            )
        };
        Self::new(&String::from_iter((0..TOOLS).map(permit)), Entities::empty())
    }

    pub fn table() -> Result<Self> {
        let policy = r#"permit (principal, action, resource)
            when { resource.currencies.contains(context.currency) && context.amount <= resource.cap };"#;
        let entity = |tool| {
            let attrs = json!({"currencies": ["usd", "eur"], "cap": cap(tool)});
            json!({"uid": {"type": "Tool", "id": format!("tool_{tool}")}, "attrs": attrs, "parents": []})
        };
        Self::new(policy, Entities::from_json_value((0..TOOLS).map(entity).collect(), None)?)
    }

    fn new(policies: &str, entities: Entities) -> Result<Self> {
        Ok(Self {
            policies: policies.parse()?,
            entities,
            authorizer: Authorizer::new(),
            agent: r#"Agent::"agent""#.parse()?,
            action: "Action".parse()?,
            tool: "Tool".parse()?,
        })
    }

    pub fn on_text(self) -> impl FnMut(&Case) -> Result<bool> {
        move |case| self.allows(&self.request(case)?)
    }

    /// The cases must then come in this order.
    pub fn on_requests(self, cases: &[Case]) -> Result<impl FnMut(&Case) -> Result<bool>> {
        let requests = cases.iter().map(|case| self.request(case)).collect::<Result<Vec<_>>>()?;
        let mut places = (0..requests.len()).cycle();
        Ok(move |_: &Case| self.allows(&requests[places.next().context("no cases")?]))
    }

    fn request(&self, case: &Case) -> Result<Request> {
        let uid = |kind: &EntityTypeName| {
            EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(&case.tool))
        };
        let context = Context::from_json_str(&case.args, None)?;
        Ok(Request::new(self.agent.clone(), uid(&self.action), uid(&self.tool), context, None)?)
    }

    fn allows(&self, request: &Request) -> Result<bool> {
        let response = self.authorizer.is_authorized(request, &self.policies, &self.entities);
        ensure!(response.diagnostics().errors().next().is_none(), "a policy failed");
        Ok(response.decision() == Decision::Allow)
    }
}
