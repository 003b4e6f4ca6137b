//! The emails that members have had. A search for one of a member's names also finds the others.

use std::collections::{BTreeMap, BTreeSet};

use flumen_model::protocol::{MemberId, Result, TenantId, if_found};

use super::members::normalized;
use crate::Store;

#[derive(Default)]
pub(super) struct Names {
    /// `None` if the member has been deleted.
    pub present_email: Option<String>,
    emails: BTreeSet<String>,
}

impl Store {
    /// The other ids and emails of the member that this email or id names. It leaves out what could
    /// be someone else's, because a search also decides which runs are erased.
    pub(crate) async fn member_aliases(&self, tenant: TenantId, name: &str) -> Result<Vec<String>> {
        let mut members = self.members_named(tenant, name).await?;
        if members.len() > 1 {
            members.retain(|_, names| names.present_email.as_ref().is_none_or(|it| it == name));
        }
        let mut aliases: BTreeSet<_> = members.keys().map(ToString::to_string).collect();
        for email in members.values().flat_map(|names| &names.emails).filter(|it| *it != name) {
            if self.members_named(tenant, email).await?.keys().all(|id| members.contains_key(id)) {
                aliases.insert(email.clone());
            }
        }
        aliases.remove(name);
        Ok(aliases.into_iter().collect())
    }

    /// Each member who has or had this email or id.
    pub(super) async fn members_named(
        &self,
        tenant: TenantId,
        name: &str,
    ) -> Result<BTreeMap<MemberId, Names>> {
        let (name, mut members) = (&normalized(name), BTreeMap::<_, Names>::new());
        if !name.contains('@') && name.parse::<MemberId>().is_err() {
            return Ok(members);
        }
        let mut emails = self.emails_in_ledger(tenant, name).await?;
        // The ledger lacks a new address until the member is next paid.
        if let Some(member) = if_found(self.member(tenant, name).await)? {
            if emails.iter().all(|(id, _)| *id != member.id) {
                emails.extend(self.emails_in_ledger(tenant, &member.id.to_string()).await?);
            }
            emails.push((member.id, member.email));
        }
        for (id, email) in emails {
            members.entry(id).or_default().emails.insert(email);
        }
        for (id, names) in &mut members {
            let member = if_found(self.member(tenant, &id.to_string()).await)?;
            names.present_email = member.map(|member| member.email);
            names.emails.extend(names.present_email.clone());
        }
        Ok(members)
    }

    /// Each email that the ledger has seen on the member with this id, or on any with this email.
    async fn emails_in_ledger(
        &self,
        tenant: TenantId,
        name: &str,
    ) -> Result<Vec<(MemberId, String)>> {
        if let Some(history) = self.history() {
            return history.member_emails(tenant, name).await;
        }
        let entries = self.ledger_in_redis(tenant).await?.into_iter();
        let seen: BTreeSet<_> = entries.filter_map(|it| Some((it.member_id, it.email?))).collect();
        let is_named = |(id, email): &&(MemberId, String)| email == name || name.parse() == Ok(*id);
        let named: BTreeSet<_> = seen.iter().filter(is_named).map(|(id, _)| *id).collect();
        Ok(seen.into_iter().filter(|(id, _)| named.contains(id)).collect())
    }
}
