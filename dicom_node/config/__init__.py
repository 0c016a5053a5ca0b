"""The configuration: its settings, and reading them from a file and the environment."""

from dicom_node.config.loading import ConfigError, config_path, load_config, parse_config
from dicom_node.config.settings import Config, Peer, Rule

__all__ = ["Config", "ConfigError", "Peer", "Rule", "config_path", "load_config", "parse_config"]
