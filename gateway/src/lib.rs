//! Flumen's stateless HTTP front: REST, MCP, triggers and the console.
