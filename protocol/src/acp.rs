//! The standard methods, with the types of ACP v2. Where v1 has another shape, [`legacy`] has it.

use crate::v2::*;
use crate::{Empty, Method, Notification};

pub const INITIALIZE: Method<InitializeRequest, InitializeResponse> = Method::new("initialize");
pub const LOGIN: Method<LoginAuthRequest, Empty> = Method::new("auth/login");
pub const LOGOUT: Method<Empty, Empty> = Method::new("auth/logout");
pub const AUTH_STATUS: Method<Empty, AuthStatusResponse> = Method::new("auth/status");
pub const NEW_SESSION: Method<NewSessionRequest, NewSessionResponse> = Method::new("session/new");
pub const RESUME_SESSION: Method<ResumeSessionRequest, ResumeSessionResponse> = Method::new("session/resume");
pub const FORK_SESSION: Method<ForkSessionRequest, ForkSessionResponse> = Method::new("session/fork");
pub const LIST_SESSIONS: Method<ListSessionsRequest, ListSessionsResponse> = Method::new("session/list");
pub const CLOSE_SESSION: Method<CloseSessionRequest, Empty> = Method::new("session/close");
pub const DELETE_SESSION: Method<DeleteSessionRequest, Empty> = Method::new("session/delete");
pub const ARCHIVE_SESSION: Method<ArchiveSessionRequest, Empty> = Method::new("session/archive");
pub const UNARCHIVE_SESSION: Method<UnarchiveSessionRequest, Empty> = Method::new("session/unarchive");
pub const SET_TITLE: Method<SetSessionTitleRequest, SetSessionTitleResponse> = Method::new("session/set_title");
pub const SET_OPTION: Method<SetSessionConfigOptionRequest, SetSessionConfigOptionResponse> =
    Method::new("session/set_config_option");
pub const PROMPT: Method<PromptRequest, PromptResponse> = Method::new("session/prompt");
pub const CANCEL: Notification<CancelSessionNotification> = Notification::new("session/cancel");
pub const CANCEL_TOOL_CALL: Method<CancelToolCallRequest, Empty> = Method::new("tool_call/cancel");
pub const CANCEL_TERMINAL: Method<CancelTerminalRequest, Empty> = Method::new("terminal/cancel");

pub const UPDATE: Notification<UpdateSessionNotification> = Notification::new("session/update");
pub const AUTH_STATUS_UPDATE: Notification<AuthStatusUpdateNotification> = Notification::new("auth/status_update");
pub const REQUEST_PERMISSION: Method<RequestPermissionRequest, RequestPermissionResponse> =
    Method::new("session/request_permission");
pub const ELICIT: Method<CreateElicitationRequest, CreateElicitationResponse> = Method::new("elicitation/create");

/// ACP v1.
pub mod legacy {
    use crate::v1::*;
    use crate::{Empty, Method, Notification};

    pub const INITIALIZE: Method<InitializeRequest, InitializeResponse> = Method::new("initialize");
    pub const AUTHENTICATE: Method<crate::v2::LoginAuthRequest, Empty> = Method::new("authenticate");
    pub const LOGOUT: Method<Empty, Empty> = Method::new("logout");
    pub const NEW_SESSION: Method<NewSessionRequest, NewSessionResponse> = Method::new("session/new");
    pub const LOAD_SESSION: Method<LoadSessionRequest, LoadSessionResponse> = Method::new("session/load");
    pub const RESUME_SESSION: Method<ResumeSessionRequest, LoadSessionResponse> = Method::new("session/resume");
    pub const FORK_SESSION: Method<ForkSessionRequest, NewSessionResponse> = Method::new("session/fork");
    pub const SET_MODE: Method<SetSessionModeRequest, Empty> = Method::new("session/set_mode");
    pub const SET_OPTION: Method<SetSessionConfigOptionRequest, SetSessionConfigOptionResponse> =
        Method::new("session/set_config_option");
    pub const PROMPT: Method<PromptRequest, PromptResponse> = Method::new("session/prompt");

    pub const UPDATE: Notification<SessionNotification> = Notification::new("session/update");
    pub const REQUEST_PERMISSION: Method<RequestPermissionRequest, RequestPermissionResponse> =
        Method::new("session/request_permission");
    pub const READ_FILE: Method<ReadTextFileRequest, ReadTextFileResponse> = Method::new("fs/read_text_file");
    /// Some editors answer with null.
    pub const WRITE_FILE: Method<WriteTextFileRequest, Option<Empty>> = Method::new("fs/write_text_file");
}
