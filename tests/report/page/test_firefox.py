"""The report's main paths in a second browser."""

from selenium.webdriver.support.ui import Select, WebDriverWait


def text(firefox, selector):
    script = "return document.querySelector(arguments[0])?.textContent ?? ''"
    return firefox.execute_script(script, selector)


def wait_for(firefox, selector, words):
    WebDriverWait(firefox, 30, 0.05).until(lambda _: words in text(firefox, selector))


def click(firefox, selector):
    element = firefox.find_element("css selector", selector)
    firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def test_a_score_leads_to_items_whose_view_outlives_a_reload(firefox, two_models):
    firefox.get(two_models.as_uri())
    wait_for(firefox, "#count", "1–20 of 70")
    assert "no clear winner" in text(firefox, "#ranking h2")
    click(firefox, "#ranking .term")
    wait_for(firefox, ":popover-open", "order of the means")
    click(firefox, "#exams a[href*='by.grade=5']")
    wait_for(firefox, "#count", "1–15 of 15")
    Select(firefox.find_element("name", "by.materia")).select_by_value("storia")
    firefox.find_element("id", "search").send_keys("PERCHE")
    wait_for(firefox, "mark", "perché")
    click(firefox, ".item summary")
    wait_for(firefox, ".item[open] .options", "47.5%")
    firefox.refresh()
    wait_for(firefox, ".item[open] .prompt", "Quesito 3 ")
    assert text(firefox, "#count") == "1–5 of 5"
