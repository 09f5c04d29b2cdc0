// Streamlit makes two steps in the browser's history out of one move, so Back would stop at a URL that no page had.
// This makes the second step replace the first.
if (!window.rooflightPushState) {
  window.rooflightPushState = history.pushState.bind(history);
  history.pushState = (state, title, url) => {
    const next = new URL(url, location.href), samePage = next.pathname === location.pathname;
    // `st.switch_page` puts the new query on the old page first.
    const endsSwitch = !samePage && next.search !== "" && next.search === location.search;
    // The Results page adds the run that it shows to a URL that names none.
    const namesRun = samePage && location.search === "" && location.pathname.endsWith("/results");
    if (endsSwitch || namesRun) history.replaceState(state, title, url);
    else window.rooflightPushState(state, title, url);
  };
}
