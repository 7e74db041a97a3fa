"""The one owner of a key: admission, silence, mutes, commands, snapshot and restore."""
