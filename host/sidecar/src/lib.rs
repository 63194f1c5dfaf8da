//! witgate beside Envoy, nginx and Traefik.
