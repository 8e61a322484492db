//! Builders for origins, nodes, clients and Redis servers.
