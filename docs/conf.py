"""Build the manual. Neither building nor reading it needs a network."""

from importlib.metadata import version as installed_version

import mne

import mne_perclearn

mne.set_log_level("WARNING")

project = "mne-perclearn"
copyright = "the mne-perclearn contributors"
release = version = installed_version(project)

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3
# A dead link to one of our own names is a warning. Others' names stay plain text.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(?!mne_perclearn\.[a-zA-Z]+[\w.]*$).*")]

# Each subpackage's __all__ decides which pages there are, so none can be forgotten.
autosummary_ignore_module_all = False
autosummary_imported_members = True
autodoc_typehints = "none"
numpydoc_show_class_members = False
add_module_names = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "doc_module": ("mne_perclearn",),
    "reference_url": {"mne_perclearn": None},
    "backreferences_dir": "generated/backreferences",
    "download_all_examples": False,
    "remove_config_comments": True,
    "capture_repr": ("_repr_html_",),
    "min_reported_time": 600,
    "write_computation_times": False,
    # The package may have changed even though an example has not.
    "run_stale_examples": True,
    "abort_on_example_error": True,
}

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_show_sourcelink = False
# A browser refuses to fetch the excerpts from a local folder.
html_show_search_summary = False
html_static_path = ["_static"]
html_css_files = ["style.css"]
html_context = {"default_mode": "light"}
html_theme_options = {
    "secondary_sidebar_items": ["page-toc"],
    "header_links_before_dropdown": 6,
}


def _link_by_short_name(app, env, node, text):
    """Resolve ``mne_perclearn.read_trials`` or ``Quest`` to its subpackage's page."""
    name = node["reftarget"].removeprefix("mne_perclearn.")
    if node["refdomain"] != "py":
        return None
    for package in (getattr(mne_perclearn, key) for key in mne_perclearn.__all__):
        if name.split(".")[0] in getattr(package, "__all__", ()):
            return env.domains["py"].resolve_xref(
                env,
                node.get("refdoc", ""),
                app.builder,
                "obj",
                f"{package.__name__}.{name}",
                node,
                text,
            )
    return None


def _skip_foreign_members(app, what, name, member, skip, options):
    """Leave out what classes inherit from scikit-learn and pydantic."""
    origin = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if what == "data" or origin.startswith("mne_perclearn") else True


def _describe_constant(app, what, name, value, options, lines):
    """Show a constant's value in place of its type's docstring."""
    if what == "data":
        lines[:] = [f"``{value!r}``"]


def setup(app):
    """Register the hooks above."""
    app.connect("autodoc-skip-member", _skip_foreign_members)
    app.connect("autodoc-process-docstring", _describe_constant)
    app.connect("missing-reference", _link_by_short_name)
