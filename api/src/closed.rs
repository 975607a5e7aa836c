//! Why a server takes no new players: the values of the label [`crate::keys::CLOSED`].

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closed {
    PodDeleted,
    /// Its node is being deleted, or has a taint that announces this.
    NodeTerminating,
    NodeNotReady,
    NodeCordoned,
    /// Its node holds only idle servers, for which fuller nodes have room.
    Consolidating,
    /// A value that lanista does not set.
    Other,
}

impl Closed {
    pub fn of(label: &str) -> Self {
        let known =
            [Self::PodDeleted, Self::NodeTerminating, Self::NodeNotReady, Self::NodeCordoned, Self::Consolidating];
        known.into_iter().find(|reason| reason.as_str() == label).unwrap_or(Self::Other)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::PodDeleted => "PodDeleted",
            Self::NodeTerminating => "NodeTerminating",
            Self::NodeNotReady => "NodeNotReady",
            Self::NodeCordoned => "NodeCordoned",
            Self::Consolidating => "Consolidating",
            Self::Other => "Other",
        }
    }

    /// Whether the node waits for its matches. A Ready server there is a last resort: better than none.
    pub fn can_host(self) -> bool {
        matches!(self, Self::NodeCordoned | Self::Consolidating)
    }

    /// Whether an idle server must make way for one on another node.
    pub fn is_for_its_node(self) -> bool {
        !matches!(self, Self::PodDeleted | Self::Other)
    }
}
