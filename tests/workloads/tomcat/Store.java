// A web application for Tomcat. Every path gives a page of the catalogue, and each of /hot, /lock,
// /allocation, /exceptions and /socket has one fault as well. Store.cs is its twin.
package com.shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;

public class Store extends HttpServlet {
    private final Inventory inventory = new Inventory();

    @Override
    public void init() {
        System.out.println("ready");
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        long result = switch (request.getServletPath()) {
            case "/hot" -> Pricing.discount(request.hashCode());
            case "/lock" -> inventory.reserve();
            case "/allocation" -> Report.export();
            case "/exceptions" -> Cart.total();
            case "/socket" -> Supplier.quote();
            case "/checkout" -> Checkout.step();
            default -> 0;
        };
        response.setContentType("text/html");
        response.getWriter().print(Catalogue.page() + result + "</html>");
    }
}

class Catalogue {
    record Item(String family, int price) {}

    static List<Item> items() {
        List<Item> items = new ArrayList<>();
        for (int number = 0; number < 40; number++)
            items.add(new Item("family-" + number % 7, number * 37 % 101));
        return items;
    }

    static List<Item> cheapestFirst(List<Item> items) {
        items.sort(Comparator.comparingInt(Item::price));
        return items;
    }

    static Map<String, Integer> totals(List<Item> items) {
        Map<String, Integer> totals = new TreeMap<>();
        for (Item item : items)
            totals.merge(item.family(), item.price(), Integer::sum);
        return totals;
    }

    static String page() {
        StringBuilder page = new StringBuilder("<html>");
        totals(cheapestFirst(items())).forEach((family, total) -> page.append("<p>" + family + total));
        return page.toString();
    }
}

class Pricing {
    static long discount(long state) {
        for (int round = 0; round < 1_000_000; round++)
            state = state * 6364136223846793005L + (state >>> 29);
        return state;
    }
}

class Inventory {
    private long reserved;

    // The pause stands in for a write to a database.
    synchronized long reserve() {
        LockSupport.parkNanos(2_000_000);
        return ++reserved;
    }
}

class Report {
    record Row(Row previous, long[] cells) {}

    // Reports outlive a young collection, which is what makes garbage costly.
    private static final Row[] recent = new Row[64];
    private static int count;

    static long export() {
        Row last = null;
        for (int number = 0; number < 10_000; number++)
            last = new Row(last, new long[4]);
        recent[count++ & 63] = last;
        return count;
    }
}

class Cart {
    static int parse(String quantity) {
        try {
            return Integer.parseInt(quantity);
        } catch (NumberFormatException notANumber) {
            return 1;
        }
    }

    static long total() {
        long total = 0;
        for (int line = 0; line < 200; line++)
            total += parse("one");
        return total;
    }
}

class Supplier {
    static long quote() throws IOException {
        try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), 8081)) {
            return socket.getInputStream().read();
        }
    }
}
