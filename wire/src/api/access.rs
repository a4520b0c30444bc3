//! The APIs of logins, ACLs, users and quotas.

use super::Api;
use crate::guard::fields;
use crate::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, ApiKey, CreateAclsRequest, DeleteAclsRequest,
    DescribeAclsRequest, DescribeClientQuotasRequest, DescribeUserScramCredentialsRequest, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};

pub(super) const SASL_HANDSHAKE: Api = Api::new::<SaslHandshakeRequest>(
    ApiKey::SaslHandshake,
    0..=1,
    fields! { mechanism: String },
    fields! { error_code: I16, mechanisms: [String] },
);

pub(super) const SASL_AUTHENTICATE: Api = Api::new::<SaslAuthenticateRequest>(
    ApiKey::SaslAuthenticate,
    0..=2,
    fields! { token: Bytes },
    fields! { error_code: I16, error_message: String, token: Bytes, session_lifetime_ms(1..): I64 },
);

pub(super) const DESCRIBE_ACLS: Api = Api::new::<DescribeAclsRequest>(
    ApiKey::DescribeAcls,
    1..=3,
    fields! { kind: I8, name: String, pattern: I8, principal: String, host: String, operation: I8, permission: I8 },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String,
        resources: [{
            kind: I8, name: String, pattern: I8,
            acls: [{ principal: String, host: String, operation: I8, permission: I8 }],
        }],
    },
);

pub(super) const CREATE_ACLS: Api = Api::new::<CreateAclsRequest>(
    ApiKey::CreateAcls,
    1..=3,
    fields! {
        acls: [{ kind: I8, name: String, pattern: I8, principal: String, host: String, operation: I8, permission: I8 }],
    },
    fields! { throttle_time_ms: I32, results: [{ error_code: I16, error_message: String }] },
);

pub(super) const DELETE_ACLS: Api = Api::new::<DeleteAclsRequest>(
    ApiKey::DeleteAcls,
    1..=3,
    fields! {
        filters: [{
            kind: I8, name: String, pattern: I8, principal: String, host: String, operation: I8, permission: I8,
        }],
    },
    fields! {
        throttle_time_ms: I32,
        results: [{
            error_code: I16, error_message: String,
            acls: [{
                error_code: I16, error_message: String,
                kind: I8, name: String, pattern: I8, principal: String, host: String, operation: I8, permission: I8,
            }],
        }],
    },
);

pub(super) const DESCRIBE_CLIENT_QUOTAS: Api = Api::new::<DescribeClientQuotasRequest>(
    ApiKey::DescribeClientQuotas,
    0..=1,
    fields! { components: [{ kind: String, match_type: I8, name: String }], is_strict: Bool },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String,
        entries: [{ entity: [{ kind: String, name: String }], values: [{ key: String, value: F64 }] }],
    },
);

pub(super) const ALTER_CLIENT_QUOTAS: Api = Api::new::<AlterClientQuotasRequest>(
    ApiKey::AlterClientQuotas,
    0..=1,
    fields! {
        entries: [{ entity: [{ kind: String, name: String }], edits: [{ key: String, value: F64, removes: Bool }] }],
        validate_only: Bool,
    },
    fields! {
        throttle_time_ms: I32,
        entries: [{ error_code: I16, error_message: String, entity: [{ kind: String, name: String }] }],
    },
);

pub(super) const DESCRIBE_USER_SCRAM_CREDENTIALS: Api = Api::new::<DescribeUserScramCredentialsRequest>(
    ApiKey::DescribeUserScramCredentials,
    0..=0,
    fields! { users: [{ name: String }] },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String,
        users: [{
            name: String, error_code: I16, error_message: String, credentials: [{ mechanism: I8, iterations: I32 }],
        }],
    },
);

pub(super) const ALTER_USER_SCRAM_CREDENTIALS: Api = Api::new::<AlterUserScramCredentialsRequest>(
    ApiKey::AlterUserScramCredentials,
    0..=0,
    fields! {
        deletions: [{ name: String, mechanism: I8 }],
        upsertions: [{ name: String, mechanism: I8, iterations: I32, salt: Bytes, salted_password: Bytes }],
    },
    fields! { throttle_time_ms: I32, users: [{ name: String, error_code: I16, error_message: String }] },
);
